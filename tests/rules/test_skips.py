"""The commands that look after rules: suggest, audit, import, upstream."""

import json

import tomli

from lab import OS, passing


def rules_in(lab, folder):
    paths = sorted((lab.path / folder).glob("*.toml"))
    return [rule for path in paths for rule in tomli.loads(path.read_text()).get("rule", [])]


def audit(lab, *words):
    return lab.gfxgate("skips", "audit", *lab.options("--no-default-skips", *words))


def test_the_loop_from_red_to_green_to_no_rule(lab):
    lab.tests(
        passing("fine"),
        """
def test_a(): raise ValueError("off by 3 at 0x7f12")
def test_b(): raise ValueError("off by 41 at 0x7f99")
def test_dies(): os.abort()
def test_flaky(): assert not first_time("flaky")
""",
    )
    lab.tests("import nothing_like_it", name="test_b.py")
    red = lab.run_on_gpu().exits(1)
    lab.gfxgate("skips", "suggest", red.folder).exits(0, '+tests = ["test_dies"]')
    assert not (lab.path / "skips").exists()
    for _ in range(2):
        lab.gfxgate("skips", "suggest", red.folder, "--write", "mine").exits(0)
    assert [(r["tests"], r["action"], r["family"]) for r in rules_in(lab, "mine")] == [
        (["test_a", "test_b"], "xfail", "gfx110X"),
        (["test_dies"], "skip", "gfx110X"),
        (["test_flaky"], "flaky", "gfx110X"),
        (["*"], "skip", "gfx110X"),
    ]
    assert rules_in(lab, "mine")[0]["reason"] == "ValueError: off by 3 at 0x7f12"
    lab.run_on_gpu("--skips", "mine").exits(0)

    lab.tests(passing("fine", "a", "dies", "flaky"), "def test_b(): assert False")
    options = ("--family", "gfx110X", "--skips", "mine", "--write")
    audit(lab, *options).exits(0, "2 stale, 2 still needed", "needs --repeat 3")
    assert [rule["tests"] for rule in rules_in(lab, "mine")] == [["test_b"], ["test_flaky"], ["*"]]
    lab.tests(passing("b", "flaky"))
    lab.tests(passing("now_imports"), name="test_b.py")
    audit(lab, *options, "--repeat", "3").exits(0, "3 stale")
    assert rules_in(lab, "mine") == []


def test_suggest_finds_the_condition_that_explains_the_cells(lab):
    lab.tests("""
        import torch
        def test_by_family(): assert torch.cuda.get_device_properties(0).gcnArchName != "gfx942"
        def test_by_torch(): assert not torch.__version__.startswith("2.11")
        def test_by_rocm(): assert "rocm7" in torch.__version__
    """)
    cells = [
        ("gfx942", "2.10.0+rocm7.13"),
        ("gfx1100", "2.10.0+rocm10.1"),
        ("gfx1100", "2.11.0+rocm7.13"),
    ]
    cells.append(("gfx1100", "2.9.0+rocm10.1"))
    for number, (target, version) in enumerate(cells):
        lab.gpus(target)
        lab.write("machine/import.py", f"__version__ = {version!r}")
        lab.run(
            "--family", "", "--retries", "0", "--allow-version-mismatch", "--out", f"night/{number}"
        )
    lab.gfxgate("skips", "suggest", "night", "--write", "mine").exits(0)
    common = ("file", "tests", "reason", "action", "error")
    assert {
        r["tests"][0]: {k: v for k, v in r.items() if k not in common}
        for r in rules_in(lab, "mine")
    } == {
        "test_by_family": {"family": "gfx94X"},
        "test_by_torch": {"family": "gfx110X", "torch": "2.11"},
        "test_by_rocm": {"family": "gfx110X", "torch": ">=2.9,<=2.10"},
    }


def test_suggest_spares_victims_and_only_offers_a_suspect(lab):
    lab.tests("""
        import torch
        def test_leaves_poison(): torch.poison()
        def test_victim(): torch.ones(1, device='cuda')
        """)
    lab.gfxgate("skips", "suggest", lab.run_on_gpu().exits(0).folder).exits(0, "nothing to suggest")
    lab.tests("""
        import torch
        def test_bad(): assert False
        def test_killer(): torch.sicken(); os.abort()
        """)
    blocked = lab.run_on_gpu("--device-timeout", "5")
    lab.gfxgate("skips", "suggest", blocked.folder, "--write", "mine").exits(0, "was blocked")
    assert rules_in(lab, "mine") == []
    assert '# tests = ["test_killer"]' in lab.read("mine/test_a.toml")


def test_audit_removes_only_what_every_cell_has_cleared_and_keeps_the_layout(lab):
    lab.tests(passing("fixed", "wide", "also_fixed"), "def test_hangs(): time.sleep(600)")
    text = """\
# Our rules.

[[rule]]  # first
file = "test_a.py"
tests = [
    # seen in May
    "test_hangs",  # still does
    "test_fixed",
    "test_gone",
]
reason  =  'kept as typed'

[[rule]]
file = "test_a.py"
tests = "test_also_fixed"
reason = "r"

# About the wide one.
[[rule]]
file = "test_a.py"
tests = "test_wide"
reason = "r"
family = ["gfx110X", "gfx94X"]
"""
    path = lab.write("rules.toml", text.replace("\n", "\r\n").encode("utf-8-sig"))
    options = ("--skips", "rules.toml", "--timeout", "2", "--write")
    first = audit(lab, "--family", "gfx110X", *options).exits(0, "could be narrowed to gfx94X")
    assert "matches nothing  rules.toml:3 test_gone" in first.out
    assert "still needed     rules.toml:3 test_hangs" in first.out
    expected = text.replace('    "test_fixed",\n', "")
    expected = expected.replace(
        '[[rule]]\nfile = "test_a.py"\ntests = "test_also_fixed"\nreason = "r"\n\n', ""
    )
    assert path.read_bytes() == expected.replace("\n", "\r\n").encode("utf-8-sig")

    lab.gpus("gfx942")
    audit(lab, "--family", "gfx94X", "--runs", first.folder, *options).exits(0)
    assert "test_wide" not in path.read_text()


def test_a_blocked_audit_judges_nothing(lab):
    lab.tests(passing("x"))
    lab.gpus()
    audit(lab, "--family", "gfx110X", *lab.rules({"tests": "test_x"}), "--write").exits(3)
    assert "test_x" in lab.read("rules.toml")


def test_import_from_therock(lab):
    lab.write(
        "old/generic.py",
        """
        skip_tests = {
            "common": {
                "a": [
                    # Prints oddly,
                    # see https://github.com/ROCm/TheRock/issues/1
                    "test_print",
                    "test_base ",

                    "test_no_reason",
                ],
                "a": ["test_second_block"],
            },
            "windows": {"a": [
                "test_fused_one"
                # Hangs.
                "test_fused_two",
            ]},
        }
        """,
    )
    for version in ("2.9", "2.10", "2.12"):
        lab.write(f"old/pytorch_{version}.py", 'skip_tests = {"gfx94": {"a": {"test_copied"}}}')
    imported = lab.gfxgate("skips", "import", "old", "--out", "new")
    imported.exits(
        0,
        "generic.py:8: stray space",
        "generic.py:12: repeated key 'a'",
        "generic.py:15: fused names",
        "7 names",
    )
    by_name = {name: rule for rule in rules_in(lab, "new") for name in rule["tests"]}
    assert (
        by_name["*test_base*"]["reason"]
        == "Prints oddly, see https://github.com/ROCm/TheRock/issues/1"
    )
    assert by_name["*test_base*"]["issue"].endswith("/issues/1")
    assert "no reason" in by_name["*test_no_reason*"]["reason"]
    assert (by_name["*test_fused_two*"]["reason"], by_name["*test_fused_two*"]["os"]) == (
        "Hangs.",
        "windows",
    )
    assert (by_name["*test_copied*"]["torch"], by_name["*test_copied*"]["family"]) == (
        [">=2.9,<=2.10", ">=2.12"],
        "gfx94*",
    )
    lab.gfxgate("skips", "lint", "new").exits(0)

    lab.tests(passing("print", "print_tensor", "base_cuda_float32", "basement"))
    narrowed = lab.gfxgate(
        "skips", "import", "old", "--out", "narrow", "--against", lab.run().folder
    )
    narrowed.exits(
        0, "test_print hid 1 by accident: test_a.py::test_print_tensor", "test_copied names no test"
    )
    assert [r["tests"] for r in rules_in(lab, "narrow") if r["file"] == "test_a.py"] == [
        ["test_print", "test_base_cuda_float32"]
    ]


def test_import_pytorchs_disabled_tests_in_both_forms(lab):
    url = "https://github.com/pytorch/pytorch/issues/1"
    listed = {
        "test_x (__main__.TestA)": ["1", url, ["rocm"]],
        "test_y_cuda (__main__.TestA)": [url, []],
        "test_z (__main__.TestA)": [url, ["mac"]],
        "test_w (__main__.TestA)": [url, [OS]],
    }
    lab.write("disabled.json", json.dumps(listed).encode("utf-8-sig"))
    lab.gfxgate("skips", "import", "disabled.json", "--out", "new").exits(0, "for mac only")
    names = ["x_cuda_float32", "xy", "y_cuda", "y_cuda_int8", "y_cuda_graph", "z", "w"]
    lab.tests(
        "class TestACUDA:\n" + "".join(f"    def test_{name}(self): pass\n" for name in names)
    )
    outcomes = lab.run_on_gpu("--skips", "new").outcomes
    assert [name[16:] for name in outcomes if outcomes[name] == "deselected"] == [
        "x_cuda_float32",
        "y_cuda",
        "w",
    ]
    lab.write("disabled.json", '{"test_x": 3}')
    lab.gfxgate("skips", "import", "disabled.json", "--out", "new").exits(
        2, "not PyTorch's disabled-tests JSON"
    )


def test_upstream(lab):
    source = "class TestB:\n    def test_x(self): pass\nclass TestA:\n    @dtypes(1)\n    def test_x(self, device): pass\n"
    lab.write("pytorch/test/test_a.py", source)

    def ask(family):
        rules = lab.rules({"tests": "test_x_cuda_*", "family": family, "reason": "It's wrong."})
        return lab.gfxgate(
            "skips",
            "upstream",
            "test_a.py::TestACUDA::test_x_cuda_int8",
            *rules,
            "--pytorch-dir",
            "pytorch",
        )

    title = "DISABLED test_x_cuda_int8 (__main__.TestACUDA)"
    ask("gfx*").exits(
        0,
        "test/test_a.py:4, above TestA.test_x",
        '@skipIfRocm(msg="It\'s wrong.")',
        title,
        "Platforms: rocm",
    )
    ask("gfx120X").exits(0, "@skipIfRocmArch(('gfx1200', 'gfx1201'))")
    lab.gfxgate("skips", "upstream", "test_unknown").exits(2, "no rule names")
