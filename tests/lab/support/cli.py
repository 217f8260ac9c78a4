"""rdmactl's text and exit status."""

from harness import Host
from harness.process import Result


def rdmactl(host: Host, *arguments: object, status: int = 0, user: str = "app") -> Result:
    result = host.run(["rdmactl", *arguments], user, check=False)
    assert result.status == status, result
    return result


def cell(table: str, heading: str, row: str) -> str:
    """The word under a left-aligned heading, which also shows that the table is aligned."""
    lines = table.splitlines()
    column = next(line for line in lines if heading in line.split()).index(heading)
    line = next(line for line in lines if row in line)
    assert column == 0 or line[column - 1] == " "
    return line[column:].split(" ")[0]
