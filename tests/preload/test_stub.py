"""Usage: test_stub.py STUB FIXTURES [EMULATOR]

Tests librdmad-preload.so with fake libraries and a fake layer. steps.c explains the steps.
EMULATOR is QEMU's user mode, for files that were built for another machine. Prints TAP.
"""

import errno
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tap import assert_equal, run_tests

STUB, FIXTURES = (Path(path).absolute() for path in sys.argv[1:3])
EMULATOR = sys.argv[3:]
VERBS, TRACER, PLUGIN = (FIXTURES / name
                         for name in ("libibverbs.so.1", "libtracer.so", "libplugin.so"))

# Each call, with its number of parameters.
CALLS = {name: arguments.count(",") + 1 for name, arguments in re.findall(
    r"\b((?:ibv|rdma|mlx5dv)_\w+),[\s\\]+\([^)]*\),[\s\\]+\(([^)]*)\)",
    (Path(__file__).parents[2] / "lib/preload/calls.h").read_text())}
OPEN = "call=ibv_open_device"
SUCCESS = f"result 7 errno {errno.EDOM}"
EVERY_HANDLE = "default", "next", "global"


def output(argv: list, preloads: list, **variables: str) -> list[str]:
    variables["LD_PRELOAD"] = ":".join(map(str, preloads))
    if EMULATOR:
        argv = [*EMULATOR, "-E", ",".join(map("=".join, variables.items())), *argv]
        variables = {}
    done = subprocess.run(argv, env=os.environ | variables, capture_output=True, text=True,
                          timeout=20)
    assert done.returncode == 0 and not done.stderr, done
    return done.stdout.splitlines()


def install(folder: Path, layer: bool = True) -> Path:
    if layer:
        shutil.copy(FIXTURES / "libfake-layer.so", folder / "librdmad-adopt.so")
    return Path(shutil.copy(STUB, folder))


def run(preloads: list, program: str, *steps: str, **variables: str) -> list[str]:
    return output([FIXTURES / program, *steps], preloads, **variables)


def route(lines: list[str], call: str) -> list[str]:
    """Who saw the call, in order."""
    return [line.split()[0] for line in lines if line.split()[1] == call]


def found(lines: list[str]) -> list[str]:
    return [line.split()[1] for line in lines if line.startswith("found ")]


def tool(*argv: object) -> str:
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def default_versions(library: object) -> dict[str, str]:
    return dict(re.findall(r" (\w+)@@(\S+)", tool("readelf", "--dyn-syms", "--wide", library)))


def test_the_stub_needs_only_libc_and_has_no_constructor(folder):
    dynamic = tool("readelf", "--dynamic", STUB)
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", dynamic))
    assert_equal(needed - {"libdl.so.2", "libpthread.so.0"}, {"libc.so.6"})
    # The one entry is the compiler's own.
    assert re.search(r"INIT_ARRAYSZ\) +[48] ", dynamic), dynamic


def test_the_stub_exports_each_call_with_the_version_that_rdma_core_gives_it(folder):
    real = {}
    for name in "libibverbs", "librdmacm", "libmlx5":
        libdir = tool("pkg-config", "--variable=libdir", name).strip()
        real |= default_versions(f"{libdir}/{name}.so.1")
    ours = default_versions(STUB)
    assert_equal(set(ours), set(CALLS))
    assert_equal({name: real.get(name, ours[name]) for name in CALLS}, ours)


def test_every_call_reaches_the_layer_and_then_the_library_with_its_arguments(folder):
    stub = install(folder)
    for name, count in CALLS.items():
        lines = run([stub], "linked", OPEN, f"call={name}")[4:]
        arguments = "123456"[:count].ljust(6, "0")
        assert_equal(lines[:2], [f"{who} {name} {arguments}" for who in ("layer", "library")])
        error = errno.EBUSY if name == "ibv_dealloc_pd" else errno.EDOM
        assert_equal(lines[-1], f"result 7 errno {error}")


def test_the_layer_starts_at_the_first_open_and_only_then(folder):
    lines = run([install(folder)], "linked", "call=ibv_destroy_qp", "call=rdma_accept", OPEN, OPEN)
    assert_equal([line.split()[0] for line in lines],
                 ["library", "result"] * 2 + ["start"] + ["layer", "library", "result"] * 2)
    assert "start with-cm" in lines


def test_the_layer_starts_once_when_threads_race(folder):
    stub = install(folder)
    for program in ["linked"] + ["linked-thread"] * (not EMULATOR):
        lines = run([stub], program, "race")
        assert_equal(lines[0], "start with-cm")
        assert_equal(sorted(line.split()[0] for line in lines[1:]), ["layer"] * 8 + ["library"] * 8)


def test_the_layer_can_open_a_device_while_it_starts(folder):
    lines = run([install(folder)], "linked", OPEN, LAYER_OPENS_DEVICE="1")
    assert_equal(route(lines, "ibv_open_device"), ["library", "layer", "library"])


def test_calls_from_inside_verbs_skip_the_layer_and_those_from_the_cm_do_not(folder):
    lines = run([install(folder)], "linked", OPEN, "call=ibv_reg_mr", "call=rdma_connect")
    assert_equal(route(lines, "ibv_reg_mr_iova2"), ["library"])
    assert_equal(route(lines, "ibv_modify_qp"), ["layer", "library"])


def test_the_cleanup_handler_of_a_cancelled_call_reaches_the_layer(folder):
    lines = run([install(folder)], "linked", OPEN, "cancel")
    assert_equal(route(lines, "ibv_get_async_event"), ["layer", "library"])
    assert_equal(route(lines, "ibv_destroy_qp"), ["layer", "library"])


def test_every_call_passes_through_if_the_layer_is_missing_broken_or_declines(folder):
    steps = [f"call={name}" for name in CALLS] + ["dlerror"]
    bare = run([], "linked", *steps)
    stub = install(folder, layer=False)
    assert_equal(run([stub], "linked", *steps), bare)
    (folder / "librdmad-adopt.so").write_text("not a library")
    assert_equal(run([stub], "linked", *steps), bare)
    shutil.copy(VERBS, folder / "librdmad-adopt.so")  # a library without the entry point
    assert_equal(run([stub], "linked", *steps), bare)
    assert_equal(run([install(folder)], "linked", *steps, LAYER_DECLINES="1"),
                 ["start with-cm", *bare])


def test_errno_and_dlerror_are_left_alone(folder):
    stub = install(folder)
    assert_equal(run([stub], "linked", OPEN, "dlerror")[-2:], [SUCCESS, "dlerror none"])
    lines = run([stub], "linked", "fail", OPEN, "call=rdma_accept", "dlerror", "dlerror")
    assert lines[-2].endswith("undefined symbol: missing_in_program"), lines
    assert_equal(lines[-1], "dlerror none")


def test_a_plugin_that_links_verbs_locally_reaches_the_layer(folder):
    lines = run([install(folder)], "unlinked", f"plugin={PLUGIN}", OPEN, "call=rdma_connect")
    for name in "ibv_open_device", "rdma_connect", "ibv_modify_qp":
        assert_equal(route(lines, name), ["layer", "library"])


def test_a_program_that_loads_verbs_itself_reaches_the_layer(folder):
    stub = install(folder)
    for library in VERBS, VERBS.name:
        lines = run([stub], "unlinked", f"open={library}", "use=ibv_open_device@IBVERBS_1.1",
                    "use=ibv_reg_dmabuf_mr@IBVERBS_1.12", "use=ibv_destroy_qp",
                    LD_LIBRARY_PATH=str(FIXTURES))
        assert_equal(lines[0], "start without-cm")
        for name in "ibv_open_device", "ibv_reg_dmabuf_mr", "ibv_destroy_qp":
            assert_equal(route(lines, name), ["layer", "library"])


def test_a_lookup_of_any_call_in_its_library_finds_the_stub(folder):
    symbols = [*CALLS, *map("@".join, default_versions(STUB).items())]
    finds = {library: [f"find={symbol}" for symbol in symbols
                       if symbol.startswith("mlx5") == (library == "mlx5")]
             for library in ("rdmacm", "mlx5")}
    lines = run([install(folder)], "unlinked",
                *(step for library, steps in finds.items()
                  for step in (f"open={FIXTURES}/lib{library}.so.1", *steps)))
    assert_equal(lines, [f"found {STUB.name} errno {errno.EDOM} error none"] * len(symbols))


def test_verbs_can_be_closed_and_loaded_again(folder):
    steps = f"open={VERBS}", "use=ibv_open_device", "close"
    lines = run([install(folder)], "unlinked", *steps, f"open={TRACER}", *steps)
    assert_equal(route(lines, "ibv_open_device"), ["layer", "library"] * 2)


def test_a_call_that_an_older_library_lacks_is_not_found_and_fails_if_called(folder):
    stub = install(folder)
    steps = (f"open={FIXTURES}/libold-verbs.so", "use=ibv_open_device", "find=ibv_reg_dmabuf_mr",
             "find=ibv_reg_dmabuf_mr@IBVERBS_1.12")
    lines = run([stub], "unlinked", *steps, f"open={stub}", "find=ibv_reg_dmabuf_mr")
    assert_equal(route(lines, "ibv_open_device"), ["layer", "library"])
    assert_equal(lines[-3:-1], run([], "unlinked", *steps)[-2:])
    assert_equal(found(lines), ["nothing"] * 3)
    lines = run([stub], "unlinked", steps[0], f"plugin={FIXTURES}/libunderlinked.so", OPEN,
                "call=ibv_reg_dmabuf_mr", "call=rdma_accept")
    assert_equal([line for line in lines if line.startswith("result")],
                 [SUCCESS, *(f"result {value} errno {errno.EOPNOTSUPP}" for value in (0, -1))])


def test_a_renamed_copy_of_verbs_works_without_the_layer(folder):
    steps = f"open={FIXTURES}/librenamed-verbs.so", "use=ibv_open_device", "use=ibv_reg_mr"
    lines = run([install(folder)], "unlinked", *steps)
    assert_equal(lines, run([], "unlinked", *steps))
    assert_equal(route(lines, "ibv_reg_mr_iova2"), ["library"])


def test_other_names_and_versions_are_found_as_without_the_stub(folder):
    steps = [f"open={VERBS}", "find=ibv_open_device@IBVERBS_1.0", "find=ibv_get_device_name",
             "find=ibv_open_device@IBVERBS_9", "find=ibv_open", "find=rdma_accept",
             f"open={TRACER}", "find=ibv_destroy_qp"]
    lines = run([install(folder)], "unlinked", *steps)
    assert_equal(lines, run([], "unlinked", *steps))
    assert_equal(found(lines), [VERBS.name] * 2 + ["nothing"] * 3 + [TRACER.name])


def test_next_and_default_start_from_the_library_that_asks(folder):
    """Only the plugin's scope has these names, so a lookup from the stub would find none."""
    steps = [f"plugin={PLUGIN}", "default", "find=run_steps", "find=missing", "next",
             "find=run_steps", "find=ibv_open_device", "find=ibv_get_device_name@IBVERBS_1.1"]
    lines = run([install(folder)], "unlinked", *steps)
    assert_equal(lines, run([], "unlinked", *steps))
    assert_equal(found(lines), [PLUGIN.name, "nothing", "nothing", VERBS.name, VERBS.name])


def test_a_global_lookup_finds_a_call_only_if_it_would_without_the_stub(folder):
    stub = install(folder)
    steps = [step for handle in EVERY_HANDLE
             for step in (handle, "find=ibv_create_qp", "find=ibv_create_qp@IBVERBS_1.1")]
    assert_equal(found(run([stub], "linked", *steps)), [STUB.name] * 6)
    for before in [], [f"open={VERBS}"]:
        lines = run([stub], "unlinked", *before, *steps)
        assert_equal(found(lines), ["nothing"] * 6)
        assert all("undefined symbol: ibv_create_qp" in line for line in lines), lines
    assert_equal(found(run([stub], "unlinked", f"plugin={PLUGIN}", *steps[:3])), [STUB.name] * 2)


def test_other_preloads_are_called_in_their_order(folder):
    stub = install(folder)
    for preloads, expected in (([stub, TRACER], ["layer", "tracer", "library"]),
                               ([TRACER, stub], ["tracer", "layer", "library"])):
        for start in ["linked"], ["unlinked", f"plugin={PLUGIN}"]:
            lines = run(preloads, *start, OPEN, "call=ibv_destroy_qp", "call=rdma_disconnect")
            assert_equal(route(lines, "ibv_destroy_qp"), expected)
            assert_equal(route(lines, "rdma_disconnect"), expected)


def test_a_later_preload_is_called_for_a_program_that_loads_verbs_itself(folder):
    lines = run([install(folder), TRACER], "unlinked", f"open={VERBS}", "use=ibv_open_device",
                "use=ibv_destroy_qp")
    assert_equal(route(lines, "ibv_destroy_qp"), ["layer", "tracer", "library"])


def test_a_later_preload_that_looks_in_a_handle_is_called_once(folder):
    lines = run([install(folder), TRACER], "linked", OPEN, "call=ibv_destroy_qp",
                TRACER_USES_HANDLE="1")
    assert_equal(route(lines, "ibv_destroy_qp"), ["layer", "tracer", "library"])


def test_the_stub_works_after_a_preloaded_libc(folder):
    lines = run(["libc.so.6", install(folder)], "linked", OPEN)
    assert_equal(route(lines, "ibv_open_device"), ["layer", "library"])


def native_test_programs_with_sanitizers_work_as_others_do(folder):
    stub = install(folder)
    steps = [OPEN, "call=rdma_connect", f"open={VERBS}", "use=ibv_destroy_qp", "next",
             "find=ibv_get_device_name"]
    for program in "linked-address", "linked-thread":
        assert_equal(run([stub], program, *steps), run([stub], "linked", *steps))


def native_test_a_shell_and_python_load_nothing_more(folder):
    stub = install(folder)
    script = ("import ctypes; print(ctypes.CDLL(None).abs(-3), "
              "hasattr(ctypes.CDLL(None), 'ibv_open_device'), flush=True); "
              "print(open('/proc/self/maps').read())")
    lines = output(["bash", "-c", '"$@" | cat', "bash", sys.executable, "-c", script], [stub])
    assert_equal(lines[0], "3 False")
    assert_equal(set(re.findall(r"lib(?:rdma|ibverbs)[^/\s]*", "\n".join(lines))), {STUB.name})


native = {name.removeprefix("native_"): test for name, test in globals().items()
          if name.startswith("native_test_") and not EMULATOR}
run_tests(globals() | native)
