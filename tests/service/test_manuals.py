"""Usage: test_manuals.py RDMAD RDMACTL LIBRARY

Checks that the manual pages, the sample configuration, the journal catalog, the schema and the
bash completion match the built programs. Prints TAP.
"""

import fnmatch
import json
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

TOP = Path(__file__).parents[2]
RDMAD, RDMACTL, LIBRARY = sys.argv[1:]


def output(*argv: object) -> str:
    return subprocess.run(list(map(str, argv)), check=True, stdout=subprocess.PIPE,
                          text=True).stdout


def found(pattern: str, text: str) -> set:
    matches = set(re.findall(pattern, text, re.M))
    assert matches, f"nothing matches {pattern}"
    return matches


def assert_same(offered: set, described: set, where: str) -> None:
    assert offered == described, (f"{where} lacks {sorted(offered - described)}, "
                                  f"and should not have {sorted(described - offered)}")


def read(path: str) -> str:
    return (TOP / path).read_text()


def sections(text: str, heading: str) -> dict[str, str]:
    parts = re.split(heading, text, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2]))


def prototypes(text: str) -> set[str]:
    code = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    return {"".join(each.split()) for each in found(r"^[a-z][^;{}#(\n]*\brdmac_\w+\([^;]*;", code)}


def library_pages() -> list[dict[str, str]]:
    installed = found(r"'(\w+\.3)'", read("man/meson.build"))
    return [sections(read(f"man/{name}.scd"), r"^# (.*)\n") for name in installed]


def commands() -> set[str]:
    return found(r"^  ([a-z]+)  ", output(RDMACTL, "--help"))


def options(*argv: str) -> set[str]:
    return found(r"^ +(?:-\w, )?(--[a-z-]+)", output(*argv, "--help"))


def settings(file: object) -> str:
    return re.sub(r" *#.*", "", output(RDMAD, "--check-config", "--config", file))


def keys(text: str, heading: str, key: str) -> set[str]:
    return {f"{section}.{name}" for section, body in sections(text, heading).items()
            for name in found(key, body)}


def offered_keys(text: str) -> set[str]:
    return keys(text, r"^\[(\w+)\]", r"^(\w+) =")


def logged_kinds() -> dict[str, str]:
    sources = "".join(path.read_text() for path in (TOP / "daemon").rglob("*.c"))
    return dict(found(r'"([a-z_.]+)",\s+LOG_[A-Z]+,\s+"([0-9a-f]{32})"', sources))


def test_every_exported_symbol_has_a_page():
    exported = found(r" T (\w+)", output("nm", "--dynamic", "--defined-only", LIBRARY))
    named = set().union(*(found(r"rdmac_\w+", page["NAME"]) for page in library_pages()))
    assert_same(exported, named, "man/*.3.scd")
    for page in library_pages():
        for name in found(r"rdmac_\w+", page["NAME"]):
            assert f"*{name}*(" in page["DESCRIPTION"], f"{name} is not described"


def test_pages_have_the_prototypes_and_constants_of_the_header():
    header = read("lib/include/rdmaclient.h")
    shown = set().union(*(prototypes(page["SYNOPSIS"]) for page in library_pages()))
    assert_same(prototypes(header), shown, "man/*.3.scd")
    text = "".join(body for page in library_pages() for body in page.values())
    assert_same(found(r"\bRDMAC_\w+", header), found(r"\bRDMAC_\w+", text), "man/*.3.scd")


def test_every_command_and_option_has_its_place():
    page = sections(read("man/rdmactl.1.scd"), r"^## ([a-z]+)")
    assert_same(commands(), set(page), "rdmactl(1)")
    for command, text in page.items():
        assert_same(options(RDMACTL, command) - {"--json", "--help"},
                    set(re.findall(r"--[a-z-]+", text)), f"rdmactl(1), under {command},")
    assert_same(options(RDMAD), found(r"\*(--[a-z-]+)\*", read("man/rdmad.8.scd")), "rdmad(8)")


def test_every_key_has_its_place():
    described = keys(read("man/rdmad.conf.5.scd"), r"^# \[(\w+)\]", r"^\*(\w+)\* =")
    assert_same(offered_keys(settings("/dev/null")), described, "rdmad.conf(5)")


def test_the_sample_shows_every_key_with_its_default():
    sample = re.sub(r"^#(\w+ =)", r"\1", read("etc/rdmad.conf"), flags=re.M)
    assert_same(offered_keys(settings("/dev/null")), offered_keys(sample), "etc/rdmad.conf")
    with tempfile.NamedTemporaryFile("w") as file:
        # Named in a file, the group would have to exist here.
        file.write(sample.replace("admin_group = rdmad-admin\n", ""))
        file.flush()
        assert settings(file.name) == settings("/dev/null") == settings(TOP / "etc/rdmad.conf")


def test_every_message_id_is_in_the_catalog():
    kinds = logged_kinds()
    assert len(set(kinds.values())) == len(kinds), "two kinds share an id"
    assert_same(set(kinds.items()), found(r"^# (\S+)\n-- (\w+)", read("systemd/rdmad.catalog")),
                "systemd/rdmad.catalog")


def test_every_event_type_is_in_the_schema():
    event = json.loads(read("etc/rdmad.schema.json"))["$defs"]["event"]
    types = found(r'\{ "([a-z_.]+)", LOG_', read("daemon/control/kinds.c"))
    assert_same(types | {"subscribed", "snapshot", "gap"},
                set(event["properties"]["type"]["examples"]), "etc/rdmad.schema.json")


def test_the_architecture_has_the_transitions_of_a_connection():
    source = read("daemon/core/connection/machine.c")
    table = source[source.index("transitions["):source.index("struct rule")]
    table = table.replace("UNCLAIMED_OR_CLOSED", "CONN_UNCLAIMED CONN_CLOSED").lower()
    coded = {(state, after) for state, row in found(r"\[conn_(\w+)\] =([^,{]+),", table)
             for after in re.findall(r"conn_(\w+)", row) if after != state}
    page = sections(read("docs/architecture.md"), r"^### (.+)")["States"]
    assert_same(coded, {(state, after) for state, row in found(r"^\| `(\w+)` \|.*\|(.*)\|$", page)
                        for after in re.findall(r"`(\w+)`", row)}, "docs/architecture.md")


def test_the_architecture_names_only_functions_that_exist():
    source = "".join(path.read_text() for top in ("lib", "daemon")
                     for path in (TOP / top).rglob("*.[ch]"))
    named = found(r"`(\w+)\(\)`", read("docs/architecture.md"))
    assert_same(named & found(r"(\w+)\(", source), named, "docs/architecture.md")


def test_files_named_in_the_docs_exist() -> None:
    """A name in backquotes may leave out leading folders. NAME is a placeholder."""
    folders = [path.name for path in TOP.iterdir()
               if path.is_dir() and not re.match(r"\.|build", path.name)]
    files = [f"/{path.relative_to(TOP)}" for folder in folders
             for path in (TOP / folder).rglob("*")]
    in_the_tree = rf"`((?:{'|'.join(folders)})/[\w./*-]+|\w[\w./*-]*\.(?:c|h|py|sh|build))`"
    missing = []
    for page in sorted(TOP.glob("docs/*.md")):
        text = page.read_text()
        missing += [f"{page.name}: {target}" for target in re.findall(r"\]\(([^)#:]+)[)#]", text)
                    if not (page.parent / target).exists()]
        missing += [f"{page.name}: {name}" for name in re.findall(in_the_tree, text)
                    if not fnmatch.filter(files, "*/" + name.rstrip("/").replace("NAME", "*"))]
    assert not missing, f"these files do not exist: {missing}"


def test_bash_completes_commands_and_options():
    def complete(*words: str) -> set[str]:
        script = ('source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _rdmactl "$2"; '
                  'echo "${COMPREPLY[@]}"')
        return set(output("bash", "-c", script, "bash", TOP / "etc/rdmactl.bash", RDMACTL,
                          *words).split())

    assert complete("") == commands() | {"--help", "--version"}
    assert complete("rel") == {"reload"}
    assert complete("status", "--") == {"--watch", "--closed", "--since", "--process", "--peer",
                                        "--device", "--json", "--help"}
    for words in ["explain"], ["doctor", "--save"], ["doctor", "--compare", "a.json"]:
        assert complete(*words, str(TOP / "LICEN")) == {str(TOP / "LICENSE")}


def test_the_pages_that_doctor_and_explain_link_to_are_installed() -> None:
    installed = found(r"docs/([a-z]+\.md)", read("lib/doctor/rules/meson.build"))
    linked = found(r"\]\(([a-z]+\.md)", read("docs/doctor.md") + read("docs/explain.md"))
    assert linked <= installed, f"meson does not install {sorted(linked - installed)}"


def main() -> None:
    tests = [test for name, test in globals().items() if name.startswith("test_")]
    print(f"1..{len(tests)}")
    for number, test in enumerate(tests, 1):
        try:
            test()
            print(f"ok {number} - {test.__name__}")
        except Exception:
            traceback.print_exc()
            print(f"not ok {number} - {test.__name__}")


main()
