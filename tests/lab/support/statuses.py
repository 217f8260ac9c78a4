"""The values of enum ibv_wc_status that the tests compare with."""

FLUSHED, REMOTE_ACCESS, RETRY_EXC = 5, 10, 12
