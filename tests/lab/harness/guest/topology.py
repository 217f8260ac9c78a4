"""Names and addresses, known to the harness and to the guests alike."""

HOSTS = {"host-a": 1, "host-b": 2, "host-c": 3, "host-d": 4}  # A lab has the first few.


class Cable:
    def __init__(self, interface: str, device: str | None, net4: str, net6: str | None) -> None:
        self.interface = interface
        self.device = device
        self._net4 = net4
        self._net6 = net6

    def ipv4(self, number: int) -> str:
        return f"{self._net4}{number}"

    def ipv6(self, number: int) -> str:
        return f"{self._net6}{number}"

    def addresses(self, number: int) -> list[str]:
        return [f"{self.ipv4(number)}/24"] + ([f"{self.ipv6(number)}/64"] if self._net6 else [])


CABLES = [
    Cable("eth0", "rxe0", "192.0.2.", "2001:db8::"),
    Cable("eth1", "rxe1", "198.51.100.", "2001:db8:1::"),
    Cable("eth2", None, "203.0.113.", None),
]
