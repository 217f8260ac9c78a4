core_sources = files(
  'common/rails.c', 'common/settings.c',
  'fairness/quota.c', 'fairness/turns.c', 'fairness/user.c', 'fairness/user_peer_limit.c',
  'path/cause.c', 'path/choice.c', 'path/handshake.c', 'path/heartbeat.c', 'path/machine.c',
  'path/pairs.c', 'path/path.c', 'path/peer.c', 'path/peer_lookup.c', 'path/peer_claim.c', 'path/peer_socket.c', 'path/ping.c',
  'path/carriers.c', 'path/channel.c', 'path/idle.c', 'path/proof.c',
  'connection/atomics.c', 'connection/traffic.c',
  'connection/attempt.c', 'connection/brokered.c', 'connection/client.c', 'connection/closing.c',
  'connection/connection.c', 'connection/dispatch.c', 'connection/exchange.c',
  'connection/host_lookup.c',
  'connection/listener.c', 'connection/machine.c', 'connection/moves.c', 'connection/opening.c',
  'connection/pacing.c', 'connection/plain.c', 'connection/reboot.c', 'connection/recovery.c',
  'connection/renames.c', 'connection/restart.c', 'connection/stall.c',
  'core.c', 'drain.c', 'rail_selection.c', 'registration.c')
