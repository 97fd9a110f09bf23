import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.model.stored import WeightedOperator
from paceline.profiling import model_suites, perf, py_spy
from paceline.profiling.call_traces import is_tracers_clock
from paceline.profiling.debug_info import parse_locations
from paceline.profiling.definitions import compiled_functions, python_function_at, python_functions
from paceline.profiling.disassembly import align_instructions, arithmetic_width, parse_instructions
from paceline.profiling.edits import changed_flags, hunks_in_span
from paceline.profiling.operators import (
    describe_kernel_changes,
    differing_kernels,
    kernels_by_operator,
    outermost_operators,
)
from paceline.profiling.origins import RawFrame
from paceline.profiling.profiles import PAGE_FAULTS, Frame, Symbol
from paceline.profiling.symbols import function_name, simplify_symbol
from paceline.worker.inspection.allocations import AllocationTracker
from paceline.worker.inspection.calls import CallTree


@pytest.mark.parametrize(
    ("symbol", "plain"),
    [
        ("blend.constprop.0.isra.0", "blend"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("_object* unique<long>(tagArray*, bool) [clone .cold]", "unique<long>"),
        ("at::(anonymous namespace)::add(int) const", "at::add"),
        ("operator new(unsigned long)", "operator new"),
        ("Adder<float, 4>::operator()(int)", "Adder<float, 4>::operator()"),
        ("std::map<" + "std::vector<int>, " * 4 + "int>::find", "std::map<…>::find"),
        ("core::fmt::write::h0123456789abcdef", "core::fmt::write"),
        ("main.(*Grid).Step", "main.(*Grid).Step"),
    ],
)
def test_a_symbol_loses_what_a_rebuild_changes(symbol, plain):
    assert simplify_symbol(symbol) == plain


def test_perfs_stack_ends_at_python_and_charges_a_fault_to_its_function():
    text = (
        "   71  12.000000345: \n"
        "\tffffffff8169 clear_page+0xe ([kernel.kallsyms])\n"
        "\tffffffff8170 asm_exc_page_fault+0x26 ([kernel.kallsyms])\n"
        "\t  11a4 f<a (b)>+0x24 (/my libs (old)/k.so)\n"
        "\t  2000 [unknown] (/my libs (old)/k.so)\n"
        "\t  3000 _PyEval_EvalFrameDefault+0x1 (/usr/bin/python3.11)\n"
        "\t  4000 main+0x1 (/usr/bin/python3.11)\n\n"
    )
    [sample], library = perf.parse_samples(text), "/my libs (old)/k.so"
    assert (sample.time, sample.thread, sample.in_python) == (12_000_000_345, 71, True)
    assert sample.calls == (RawFrame("", library), RawFrame("f<a (b)>", library))
    assert sample.instruction == (Symbol(library, "f<a (b)>", 0x1180), 0x24)
    assert (sample.offsets, sample.system) == ((0x2000, 0x11A4), (PAGE_FAULTS,))


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__pyx_f_3pkg_4fast_6Packer__pack.isra.0", "pkg.fast.Packer._pack"),
        ("__pyx_pw_3pkg_4fast_6Packer_7pack", "pkg.fast.Packer.pack"),
        ("__pyx_pf_3pkg_4fast_6Packer_8pack_ext_type", "pkg.fast.Packer.pack_ext_type"),
        ("__pyx_pw_3pkg_4fast_3sum_rows", "pkg.fast.sum_rows"),
        ("__pyx_pf_3pkg_4fast_6Packer___init__", "pkg.fast.Packer.__init__"),
        ("__pyx_fuse_1__pyx_f_3pkg_4fast_dot", "pkg.fast.dot"),
        ("__pyx_pf_3pkg_4fast_24__pyx_fuse_1__pyx_f_3pkg_4fast_dot", "pkg.fast.dot"),
        ("__pyx_pf_3pkg_4fast_run", "pkg.fast.run"),
    ],
)
def test_a_cython_function_has_the_name_of_its_source(symbol, name):
    assert function_name(symbol, "/site/pkg/fast.cpython-311-x86_64-linux-gnu.so") == name


def test_addr2line_gives_the_inlined_functions_from_the_outside_in():
    text = (
        "0x0000000000001130\ninner\n/b/a b.h:3 (discriminator 2)\nouter\n/b/k.c:9\n0x10\n??\n??:?\n"
    )
    assert list(parse_locations(text)) == [
        (0x1130, [RawFrame("outer", "/b/k.c", 9), RawFrame("inner", "/b/a b.h", 3)]),
        (0x10, [RawFrame("??", "")]),
    ]


def test_py_spys_stacks_keep_odd_paths_and_tell_threads_apart():
    text = (
        'process 5:"python a;b.py";thread (5): MainThread;f (/a (1)/m.py:3);0x7f (/lib/c.so) 4\n'
        "thread (6): pool_0;wait (/lib/python3.11/threading.py:9) 2\n"
    )
    main, other = py_spy.parse_stacks(text)
    assert main == (True, (RawFrame("f", "/a (1)/m.py", 3), RawFrame("", "/lib/c.so")), 4)
    assert not other.in_main_thread and other.waits_for_threads and not main.waits_for_threads


@given(st.text(" \n\t;:()+0x9af/[]thread", max_size=60))
def test_no_output_of_a_tool_makes_a_reader_fail(text):
    assert len([*perf.parse_samples(text), *py_spy.parse_stacks(text)]) <= text.count("\n") + 1
    assert len(list(parse_locations(text))) <= text.count("\n")
    assert len(parse_instructions(text, {})) <= text.count("\t")


def listing(start, *texts):
    return "\n".join(f"  {start + 4 * n:x}:\t{text}" for n, text in enumerate(texts))


def test_instructions_are_aligned_without_their_addresses():
    def loop(start, *work):
        ends = [f"jne    {start:x} <f>", f"call   {start - 64:x} <g@plt>"]
        texts = [f"movss  0x{start:x}(%rip),%xmm1   # 2000 <c>", *work, *ends]
        return parse_instructions(listing(start, *texts), {8: 1.0})

    base, head = loop(0x1100, "mulps  %xmm1,%xmm0"), loop(0x2340, "nop", "mulss  %xmm1,%xmm0")
    rows = [tuple(each and each.text for each in row) for row in align_instructions(base, head)]
    assert rows[0] == ("movss (%rip),%xmm1",) * 2
    assert rows[-2:] == [("jne back",) * 2, ("call <g>",) * 2]
    assert (arithmetic_width(base), arithmetic_width(head)) == ("128-bit vectors", "scalars")


def test_an_operator_holds_those_it_calls_and_the_kernel_picked_meanwhile():
    events = [
        [1010, 80, "inner", [], "", ""],
        [1000, 100, "conv", [[1, 8], [8, 8]], "channels last", ""],
        [1100, 5, "relu", [[1, 8]], "", ""],
    ]
    conv, relu = outermost_operators(events, epoch=1000)
    assert conv.frames == (Frame("operator", "conv", "1×8, 8×8"),) and relu.start == 100
    assert conv.inside == {(): 20, (Frame("kernel", "inner"),): 80}
    kernels = kernels_by_operator([conv, relu], [(50, "avx512")])[conv.frames[0]]
    assert differing_kernels(kernels, ("ref", "inner", "channels last")) == ("avx512", "ref")
    assert list(
        describe_kernel_changes(("avx512", "inner"), ("avx512", "strided inputs", "copy", "inner"))
    ) == [
        "it now gets strided inputs instead of ordinary inputs",
        "it now also runs copy",
    ]
    assert len({*differing_kernels(kernels, kernels[::-1])}) == 1


SOURCE = '''class Net:
    @cached
    def forward(self, x):
        """Said."""
        return [f(each) for each in x]


def other():
    return 1
'''


def test_the_diff_is_linked_by_function_and_not_for_its_docstring():
    spans = python_functions(SOURCE)
    span = python_function_at(spans, "<listcomp>", 5)
    assert span == python_function_at(spans, "forward", 2) and span.name == "Net.forward"

    def touching(old, new):
        return [
            h.lines for h in hunks_in_span(SOURCE.replace(new, old), SOURCE, span, "net.py", "f")
        ]

    assert touching("each for", "f(each) for") == [
        ("-        return [each for each in x]", "+        return [f(each) for each in x]")
    ]
    assert touching("Unsaid", "Said") == touching("return 2", "return 1") == []


C_SOURCE = """\
// sum() {
int sum(int);
#define TWICE(x) { \\
    x; x; }
static const int table[] = {1, 2};
namespace lib { struct Grid {
  Grid(int n) : size(n), cells(n) {}
  int step() const { if (sum(1)) { } }
}; }
__attribute__((noinline)) static int
sum(int n) {
#ifdef WIDE
  if (n > 8) {
#else
  if (n > 4) {
#endif
    puts("}");
  }
}
int CAT(TYPE, _convolve)(const TYPE *input, size_t n) { return 0; }
REDUCE_ALL(nanmean, DTYPE0) { }
Py_LOCAL_INLINE(int) @TYPE@_add(char **args) { }
"""
CYTHON_SOURCE = '''\
cdef extern from "k.h":
    int declared(int n)

cdef class Packer:
    """def not_one():"""
    cdef int size

    cdef inline int _pack(self, object o,
                          int limit=3) except -1:
        def inner():
            pass

        return 0

def unpack(
    data
):
    return data
'''


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_compiled_functions_are_found_however_they_are_named(newline):
    def found(file, text):
        return [span[:3] for span in compiled_functions(file, text.replace("\n", newline))]

    assert found("k.cpp", C_SOURCE) == [
        ("Grid", 7, 7),
        ("step", 8, 8),
        ("sum", 10, 19),
        ("*_convolve*", 20, 20),
        ("*nanmean*", 21, 21),
        ("*_add", 22, 22),
    ]
    assert found("k.pyx", CYTHON_SOURCE) == [("Packer._pack", 8, 13), ("unpack", 15, 18)]


@given(st.text('ab (){};:#"/*\\\n=<>', max_size=80), st.sampled_from(["k.c", "k.pyx"]))
def test_no_source_makes_the_search_for_functions_fail(text, file):
    assert all(0 < span.first <= span.last for span in compiled_functions(file, text))


def test_flags_that_differ():
    before, after = 'args = ["-O3", "-mavx2", "-g"]\n', 'args = ["-O2", "-mavx2", "-DSAFE=1"]\n'
    assert changed_flags(before, after) == ("-O3", "-O2 -DSAFE=1")


def test_the_peak_belongs_to_who_holds_it_then():
    tracker, mega = AllocationTracker(), 2**20
    for place, change, passing in [
        ("a", 8, 0),
        ("b", 2, 0),
        ("c", -8, 0),
        ("d", 1, 9),
        ("e", 3, 0),
    ]:
        tracker.enter(place, change * mega, passing * mega)
    assert {k: v / mega for k, v in tracker.at_peak.items() if v} == {"b": 2, "d": 10}


def test_calls_are_counted_through_recursion_and_exceptions():
    def even(n):
        return odd(n - 1) if n else [].pop()

    def odd(n):
        return even(n - 1)

    def work():
        with pytest.raises(IndexError):
            even(400)
        return sorted([])

    tree = CallTree(False)
    used, nodes = tree.follow(work)[1]["used"], tree.summary()["nodes"]
    assert sum(calls for node, _, calls in used if nodes[node][1] == "odd") == 200
    assert len(nodes) < 200
    assert [nodes[parent][1] for parent, name, *_ in nodes if name == "sorted"] == ["work"]


def test_equal_layers_are_called_once_in_the_weighted_case():
    layers = [
        WeightedOperator("mm", "a", 24, 0.6),
        WeightedOperator("add", "b", 12, 0.3),
        WeightedOperator("x", "c", 1, 0.01),
    ]
    assert model_suites.reduced_call_counts(layers) == [2, 1, 0]
    assert model_suites.reduced_call_counts([*layers, WeightedOperator("head", "d", 1, 0.5)]) == [
        24,
        12,
        1,
        1,
    ]


def test_the_tracers_clock_is_told_from_a_librarys():
    def sample(caller):
        calls = (RawFrame("f", caller), RawFrame("__clock_gettime", "/lib/libc.so.6"))
        return perf.Sample(0, 1, calls, None, True)

    assert is_tracers_clock(sample("/usr/bin/python3.11"))
    assert not is_tracers_clock(sample("/site/timers.so"))
