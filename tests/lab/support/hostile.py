"""An application with control characters and quotes in its name, private data and dialled host."""

from harness import Host, Process

from .traffic import PORT

TEXT = 'x"\\\n\x1b[2J\nA=1\xff'
SHOWN = 'x"\\??[2J?A=1?'

SOURCE = f"""
import ctypes, sys
text = {TEXT.encode("latin-1")!r}
ctypes.CDLL(None).prctl(15, text)  # PR_SET_NAME
library = ctypes.CDLL("librdmaclient.so.1")
client, options, conn = (ctypes.c_void_p() for _ in range(3))
assert library.rdmac_open(ctypes.byref(client)) == 0
assert library.rdmac_options_new(ctypes.byref(options)) == 0
assert library.rdmac_options_set_private_data(options, text, ctypes.c_size_t(len(text))) == 0
assert library.rdmac_connect(client, text, {PORT}, options, ctypes.byref(conn)) < 0
assert library.rdmac_connect(client, sys.argv[1].encode(), {PORT}, options, ctypes.byref(conn)) == 0
print("connected")
sys.stdin.read()
"""


def start_hostile(host: Host, server: Host) -> Process:
    process = host.spawn(["python3", "-ISu", "-c", SOURCE, server.ip], user="app")
    process.expect("connected", timeout=20)
    return process


def assert_plain(text: str) -> None:
    assert text.replace("\n", "").isprintable() and text.isascii(), text
    assert not any(line.startswith("A=1") for line in text.splitlines()), text
