"""--repeat, and the run that a command takes when it is given none."""

from lab import passing


def test_repeat_gives_the_rate_and_leaves_the_red_run_as_the_last(lab):
    lab.tests(passing("sound"), "def test_flake(): assert not first_time('flake')")
    ran = lab.run("--repeat", "3").exits(1, "test_a.py::test_flake failed in 1 of 3 runs (33%)")
    assert "test_sound failed" not in ran.out
    assert sorted(path.name for path in ran.folder.iterdir()) == ["1", "2", "3"]
    lab.gfxgate("replay").exits(0, "test_flake: was failed, now passed")


def test_a_failed_replay_of_another_folder_becomes_the_last_run(lab):
    lab.tests("def test_bad(): assert False", passing("fine"))
    red = lab.run("--retries", "0").folder
    lab.run("-k", "fine").exits(0)
    lab.gfxgate("replay", red).exits(1, "gfxgate issue")
    lab.gfxgate("issue").exits(0, "test_bad")


def test_with_no_run_here_a_command_asks_for_one(lab):
    lab.gfxgate("replay").exits(2, "no run has been made here")
    lab.gfxgate("order", "no-such-folder", "test_a.py::test_x").exits(2, "is not a folder")
