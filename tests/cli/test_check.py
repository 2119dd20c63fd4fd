from tests.cli.helpers import BOUND, gamble, line_of, run, run_json, write_csv


def test_a_sound_case_shows_its_coverage(tmp_path):
    path = gamble(tmp_path, wins=4, losses=6, **BOUND)
    text = run("check", path).stdout
    assert (line_of(text, "none"), line_of(text, "10 to 49"), line_of(text, "start")) == ("1 50%", "1 50%", "safe")
    assert text.endswith("That does not prove them.\nNo mistakes found.\n")
    result = run_json("check", path)
    assert (result["problems"], result["contradictions"]) == ([], [])
    assert result["coverage"].items() >= {"transitions": 10, "pairs": 2, "seen": 1}.items()


def test_every_mistake_is_listed_at_once(tmp_path):
    path = gamble(tmp_path, discount=2, methd="mle", ambiguity=[{"total_variaton": {"radius": 0.1}}])
    result = run("check", path, status=2)
    assert all(word in result.stderr for word in ("discount", "methd", "total_variaton"))
    assert not result.stdout
    assert len(run_json("check", path, status=2)["problems"]) == 3


def test_mistakes_that_show_only_in_solving_are_listed_together(tmp_path):
    path = gamble(
        tmp_path, side_information=[{"density_ratio": {"bound": 2}}], ambiguity=[{"interval": {"upper": 0.1}}]
    )
    write_csv(tmp_path / "log.csv", "state,action,next_state,reward", [("start", "safe", "won", 3)])
    impossible, empty = run_json("check", path, status=2)["problems"]
    assert "smoothing" in impossible
    assert "State start" in empty
    assert "No mistakes" not in run("check", path, status=2).stdout


def test_a_contradicted_bound_is_shown_and_is_no_mistake(tmp_path):
    path = gamble(tmp_path, wins=200, losses=800, **BOUND)
    (found,) = run_json("check", path)["contradictions"]
    assert (found["block"], found["state"], found["action"]) == ("total_variation", "start", "risky")
    text = run("check", path).stdout
    assert found["message"] in text
    assert "consistent" not in text


def test_a_case_without_a_target_has_no_coverage(tmp_path):
    path = gamble(tmp_path, target=None)
    assert line_of(run("check", path).stdout, "Log") == "no target"
    assert run_json("check", path)["coverage"] is None


def test_a_limit_that_cannot_be_met_and_an_empty_table_of_outcomes_are_mistakes(tmp_path):
    write_csv(tmp_path / "o.csv", "action,effort", [("safe", 2), ("risky", 3)])
    for most, status in ((2.5, 0), (1, 2)):
        path = gamble(tmp_path, outcomes="o.csv", limits={"effort": {"at_most": most}})
        assert ("effort" in "".join(run_json("check", path, status=status)["problems"])) == bool(status)
    (tmp_path / "o.csv").write_text("")
    assert "no column of numbers" in run_json("check", path, status=2)["problems"][0]
