"""Secrets reach no test that was not given them, and nothing that gfxgate stores or prints."""

import random

import pytest

from gfxgate.masking import Mask, is_secret

INHERITED = {
    "HF_TOKEN": "hf_inherited1",
    "UV_INDEX_INTERNAL_PASSWORD": "uv-inherited2",
    "PIP_INDEX_URL": "https://me:pip-inherited3@127.0.0.1/simple",
    "ALL_PROXY": "http://me:proxy%40secret4@127.0.0.1:9",
    "MY_API_KEY": "passed-on5",
}
GIVEN = (
    *("--env", "DB_PASS=given\\6", "--env", "AUTHORIZATION=Bearer given7", "--env", "MY_API_KEY"),
    *("--pytest-arg=--db=postgres://me:given8@127.0.0.1/db", "--pytest-arg=--token", "--pytest-arg=given9"),
)  # fmt: skip


def test_secrets_are_kept_from_tests_or_masked(lab):
    lab.write(
        "pytorch/test/conftest.py",
        "def pytest_addoption(parser): parser.addoption('--db'); parser.addoption('--token')",
    )
    lab.tests("""
        def leak(config): return f"{dict(os.environ)} {config.option.db} {config.option.token}"
        def test_fails(pytestconfig):
            tell("seen", leak(pytestconfig))
            print(leak(pytestconfig), os.environ["AUTHORIZATION"].split()[1])
            raise ValueError(os.environ["DB_PASS"] + leak(pytestconfig))
        def test_skips(): pytest.skip(os.environ["DB_PASS"])
        def test_crashes(pytestconfig): print(leak(pytestconfig), flush=True); os.abort()
        """)
    ran = lab.run(*GIVEN, "--retries", "0", "-v", "--live", env=INHERITED).exits(1)
    seen = lab.read("seen")
    assert "inherited" not in seen
    assert all(secret in seen for secret in ("secret4", "passed-on5", "given7", "given8", "given9"))

    stored = [path for folder in (ran.folder, lab.path / ".gfxgate") for path in folder.rglob("*")]
    text = ran.said + "".join(path.read_text("utf-8") for path in stored if path.is_file())
    for secret in ("inherited", "secret4", "passed-on5", "given\\", "given7", "given8", "given9"):
        assert secret not in text
    assert "'DB_PASS': '***'" in ran.results["test_fails"]["attempts"][0]["output"]
    lab.gfxgate("run", "--resume", "--out", ran.folder).exits(2, "--env DB_PASS=... again")


@pytest.mark.parametrize(
    ("names", "secret"),
    [
        ("GH_TOKEN PGPASSWORD DB_PASS MYSQL_PWD AWS_SECRET_ACCESS_KEY NPM_AUTH --api-key", True),
        ("PWD OLDPWD PATH GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM TORCHINDUCTOR_JOINT_PASS", False),
        ("NCCL_IB_PKEY MAX_TOKENS LLM_MAX_NEW_TOKENS", False),
        ("TRITON_PASSWORD TRITON_API_KEY API_TOKENS", True),
    ],
)
def test_which_names_are_secret(names, secret):
    assert [name for name in names.split() if is_secret(name) != secret] == []


def test_a_stream_is_masked_wherever_it_is_cut():
    for seed in range(300):
        chance = random.Random(seed)
        secrets = ["".join(chance.choices("ab", k=chance.randint(4, 7))) for _ in range(2)]
        text = "".join(chance.choices([*secrets, "a", "b", "x", "\n"], k=30))
        cuts = sorted(chance.choices(range(len(text)), k=8))
        chunks = [text[a:b].encode() for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        masked = b"".join(Mask(secrets).stream(chunks)).decode()
        assert not any(secret in masked for secret in secrets), seed
        assert masked.count("x") == text.count("x"), seed


def test_masking_changes_no_verdict(lab):
    lab.tests("""
        def test_size(): raise ValueError("size 1024 of batch-77")
        def test_other(): print("its output"); raise ValueError("test_other failed")
    """)
    rules = lab.rules({"tests": "test_size", "action": "xfail", "error": "1024 of batch-77"})
    env = {"MAX_TOKENS": "1024", "POSTGRES_PASSWORD": "other", "CACHE_KEY": "batch-77"}
    ran = lab.run("--retries", "0", "--env", "DB_PASS=test", *rules, env=env).exits(1)
    assert ran.outcomes == {"test_size": "xfailed", "test_other": "failed"}
    (attempt,) = ran.results["test_other"]["attempts"]
    assert (attempt["message"], attempt["output"]) == (
        "ValueError: test_other failed",
        "its output",
    )
    env = {"POSTGRES_PASSWORD": "test", "DB_PASSWORD": "test_other"}
    issue = lab.gfxgate("issue", ran.folder, "test_other", env=env)
    assert "***" not in issue.exits(0, "test_a.py::test_other").out


def test_no_more_of_a_long_line_is_held_back_than_a_secret_is_long():
    chunk = b"x" * 1000 + b"hunter"
    masked = list(Mask(["hunter2"]).stream([chunk] * 50 + [b"2"]))
    assert max(map(len, masked)) == len(chunk)
    assert b"".join(masked) == chunk * 49 + b"x" * 1000 + b"***"
