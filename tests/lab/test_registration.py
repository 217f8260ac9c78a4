"""A memory registration that blocks delays nothing else. The program runs under ThreadSanitizer."""

from harness import now
from support import PORT, Records


def test_held_registration_holds_up_no_recovery_and_no_call(lab, daemons):
    server = Records(lab.b.spawn(["lab-threads", "--listen", PORT], "app"))
    server.expect("listening", 20)
    client = Records(lab.a.spawn(["lab-threads", lab.b.ip, PORT], "app"))
    client.expect("up", 20)

    def tell(line, answer="holding"):
        return client.expect(answer, since=client.process.send(line))

    def flows():
        seen = client.expect("progress", since=now())["received"]
        client.expect("progress", received=lambda count: count > seen)

    def recovers():
        began = now()
        daemons.b.ask("reconnect", "--all")
        client.expect("up", since=began)
        flows()

    # First block a registration that the application makes.
    tell("hold register")
    tell("register", "held")
    recovers()
    assert not client.all("registered")
    tell("continue", "registered")

    # Then block the library's deregistration from a device that is being removed.
    tell("hold deregister")
    removal = lab.a.spawn(["rdma", "link", "delete", "rxe1"])
    client.expect("held", call="deregister")
    recovers()
    tell("continue")
    assert removal.wait(10) == 0

    # Then block its registration on a new device. Deregistering that memory must wait for it.
    lab.a.add_device("rxe1", "eth1")
    began = tell("hold register").at
    lab.a.set_link("eth0", False)
    client.expect("held", 20, began, call="register")
    client.expect("progress", since=tell("deregister", "deregistering").at + 0.2)
    assert daemons.a.connection()["state"] != "ready"
    began = now()
    assert not tell("continue", "deregistered")["while_held"]
    client.expect("up", since=began)
    flows()

    for end in client, server:
        end.process.send("stop")
    for end in client, server:
        end.expect("progress", since=end.expect("stopped").at, outstanding=0)
    for end in client, server:
        end.process.send("close")
    for end in client, server:
        assert end.process.wait(20) == 0 and not end.process.errors
