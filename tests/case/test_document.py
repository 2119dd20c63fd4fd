import pytest

from ibe_opt import InputError, limits
from ibe_opt.case import build_case, load_document, with_overrides
from tests.data.helpers import MACHINE, case_problems, load, refusal, write

LAKE = "environment: frozenlake\ndiscount: 0.9\n"


def test_an_exponent_without_a_point_is_a_number_in_the_file_and_in_set(tmp_path):
    case = load(tmp_path, LAKE + "ambiguity: [total_variation: {radius: 1e-6}]", set=["tolerance=1e-7"])
    assert (case.ambiguity[0].radius, case.tolerance) == (1e-6, 1e-7)


def test_labels_stay_as_typed(tmp_path):
    labels = ["on", "off", "no", "010", "1:30", "1.10", "1e3", "0x1F", "True", "2024-01-31", "1_000"]
    model = "state,next_state,probability\n" + "".join(f"{label},{label},1\n" for label in [*labels, "8", "1.1", "90"])
    listed = "".join(f"\n  - {label}" for label in labels)
    source = load(
        tmp_path, f"source: model.csv\ninitial: {{010: 0.5, 1.10: 0.5}}\nterminal:{listed}", model_csv=model
    ).source
    assert {label for label, ends in zip(source.states, source.terminal, strict=True) if ends} == set(labels)
    assert {label for label, share in zip(source.states, source.initial, strict=True) if share} == {"010", "1.10"}


def test_every_mistake_is_reported_at_once_with_its_line(tmp_path):
    case = """\
        source: {table: model.csv, were: {a: 1}}
        discont: 0.9
        seed: 1
        method: mlee
        seed: 2
        horizon: 2.5
        side_information:
          - total_variation:
              raduis: 0.1
          - moments: {bound: 1}
          - density_ratio: {bound: -1}
        solver: {plan: glpk}
        """
    write(tmp_path, case_yml=case)
    assert sorted(
        problem.replace(f"{tmp_path}/case.yml, ", "") for problem in case_problems(tmp_path / "case.yml")
    ) == [
        "line 10: `moments` is not a known block. Did you mean 'moment'? "
        "For a block of your own, pass its file with `--plugin`.",
        "line 11: `density_ratio.bound` cannot be -1. Make it greater than or equal to 0.",
        "line 12: `solver.plan` cannot be 'glpk'. Use one of 'fast', 'highs', 'ipopt'.",
        "line 1: `source.were` is not a known key. Did you mean 'where'?",
        "line 2: `discont` is not a known key. Did you mean 'discount'?",
        "line 4: `method` cannot be 'mlee'. Did you mean 'mle'?",
        "line 5: `seed` is repeated from line 3. Keep one.",
        "line 6: `horizon` cannot be 2.5. Give a whole number.",
        "line 9: `total_variation.raduis` is not a known key. Did you mean 'radius'?",
    ]


def test_mistakes_in_several_files_are_reported_beside_those_in_the_case(tmp_path):
    case = """\
        source: model.csv
        target: log.csv
        truth: absent.csv
        costs: costs.csv
        sed: 1
        ambiguity: [total_variation: {radius: 0.1, where: {state: old}}]
        """
    files = {"log_csv": "state,action,next_state\nnew,run,x", "costs_csv": "state,cost\nnew,dear"}
    message = refusal(tmp_path, case, **files)
    expected = ("log.csv, line 2", "no file absent.csv", "costs.csv, line 2", "`sed`", "no state 'old'")
    assert [part in message for part in expected] == [True] * 5
    assert len(message.splitlines()) == 5


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BOMB, "with aliases expanded"),
        (TOWER, "levels of nesting"),
        ("a: " + "[" * 5000, "levels of nesting"),
        ("a: &a [*a]", "names no finished anchor"),
        ("#" * (limits.MAX_YAML_BYTES + 1), "over the limit"),
        ("a: !!python/object/apply:os.getcwd []", "is not allowed"),
        ("a: 1\n\tb: 2", "line 2: this is not valid YAML"),
        ("a: 1\n---\nb: 2", "a second document"),
        ("- a", "holds no keys"),
        ("", "holds no keys"),
        ("a: é".encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_file_that_is_no_plain_map_is_refused(tmp_path, text, expected):
    write(tmp_path, case_yml=text)
    with pytest.raises(InputError, match=expected):
        load_document(tmp_path / "case.yml")


def test_anchors_and_merges_work(tmp_path):
    case = "source: &s {table: model.csv, encoding: ascii}\ntruth: {<<: *s, table: t.csv}"
    assert load(tmp_path, case, t_csv=MACHINE).settings["truth"] == {"table": "t.csv", "encoding": "ascii"}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("discount: 0.9", "`source` is missing"),
        ("source: model.csv\nenvironment: taxi", "`source` cannot stand beside `environment`"),
        ("source: {table: a.csv, log: b.csv}", "`source` has both `table` and `log`"),
        ("source: {arrays: a.npz, where: {a: 1}}", "`where`, which does not apply to `arrays`"),
        ("source: model.csv\ndiscount: true", "`discount` is true. Give a number."),
        ("source: model.csv\ndiscount: 95", "less than or equal to 1"),
        ("source: model.csv\ndiscount: 1", "Name `terminal` states"),
        ("source: model.csv\nconfidence: 1", "less than 1"),
        ("source: model.csv\ntarget: {simulate: {per_pair: 1}}", "Add `truth`"),
        ("environment: {name: taxi, alpah: 0.1}", "Did you mean 'alpha'?"),
        ("source: {gymnasium: FrozenLake-v1, kwargs: {is_slippery: no}}", "Write true or false"),
        ("source: {gymnasium: 'os:Thing-v0'}", "module"),
        ("source: {gymnasium: CartPole-v1}", "`discretise`"),
        ("source: model.csv\nambiguity:\n- total_variation:\n  radius: 1", "indent its keys"),
    ],
)
def test_a_wrong_case_says_what_to_do(tmp_path, case, expected):
    assert expected in refusal(tmp_path, case)


DOCUMENT = {"source": "m.csv", "seed": 1, "ambiguity": [{"total_variation": {"radius": 0.1}}]}


@pytest.mark.parametrize(
    ("override", "key", "expected"),
    [
        ("seed=null", "seed", None),
        ("solver.plan=[highs]", "solver", {"plan": ["highs"]}),
        ("source.where.site=a=b", "source", {"table": "m.csv", "where": {"site": "a=b"}}),
        ("ambiguity.0.total_variation.radius=0.2", "ambiguity", [{"total_variation": {"radius": 0.2}}]),
        ("ambiguity.total_variation.radius=0.2", "ambiguity", [{"total_variation": {"radius": 0.2}}]),
        ("ambiguity.total_variation=null", "ambiguity", []),
        ("ambiguity.0=null", "ambiguity", []),
        ("ambiguity.moment.bound=1", "ambiguity", [*DOCUMENT["ambiguity"], {"moment": {"bound": 1}}]),
        ("side_information.moment.bound=1", "side_information", [{"moment": {"bound": 1}}]),
    ],
)
def test_set_changes_a_copy(override, key, expected):
    before = repr(DOCUMENT)
    assert with_overrides(DOCUMENT, [override]).get(key) == expected
    assert repr(DOCUMENT) == before


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("seed", "write KEY=VALUE"),
        ("sed=1", "--set sed: `sed` is not a known key. Did you mean 'seed'?"),
        ("ambiguty=null", "Did you mean 'ambiguity'?"),
        ("target.simulat=null", "Did you mean 'simulate'?"),
        ("discount.a=1", "has no keys"),
        ("ambiguity.3.moment.bound=1", "has 0 items"),
        ("seed=[1", "--set seed: this is not valid YAML"),
    ],
)
def test_a_wrong_override_is_named(tmp_path, override, expected):
    assert expected in refusal(tmp_path, LAKE + "target: {simulate: {total: 1}}", set=[override])


def test_the_settings_build_the_same_case_again(tmp_path):
    case = load(tmp_path, LAKE + "target: {simulate: {total: 50}}\ninitial: 3", set={"seed": 4})
    again = build_case(case.settings)
    assert again.settings == case.settings
    assert (
        (again.counts != case.counts).nnz == 0 < (build_case(case.settings, set=["seed=5"]).counts != case.counts).nnz
    )
    assert again.method == "pooled" and again.truth.initial[3] == 1


def test_solver_options_come_as_a_map_or_a_file(tmp_path):
    case = load(
        tmp_path,
        LAKE + "solver: {ipopt_options: i.opt, highs_options: h.opt}",
        i_opt="# tight\ntol 1e-9  # very\n\nmu_strategy adaptive\nmax_iter 50\nwarm_start_init_point no",
        h_opt="presolve = off\noutput_flag=false",
    )
    expected = {"tol": 1e-9, "mu_strategy": "adaptive", "max_iter": 50, "warm_start_init_point": "no"}
    assert (case.solver.ipopt_options, case.solver.highs_options) == (
        expected,
        {"presolve": "off", "output_flag": False},
    )
    assert [path.name for path in case.inputs] == ["case.yml", "i.opt", "h.opt"]
    assert load(tmp_path, LAKE + "solver: {ipopt_options: {tol: 1e-9}}").solver.ipopt_options == {"tol": 1e-9}


@pytest.mark.parametrize("initial", ["worn", "{worn: 1}", "start.csv", "{table: start.csv, where: {state: worn}}"])
def test_initial_is_a_state_a_map_or_a_table(tmp_path, initial):
    case = load(tmp_path, f"source: model.csv\ninitial: {initial}", start_csv="state,probability\nworn,1\nnew,0")
    assert case.source.initial.tolist() == [0, 1]


def test_what_is_no_case_is_named(tmp_path):
    assert "Run it with `ibe-opt experiment`" in refusal(tmp_path, "case: other.yml\nseeds: 3")
    assert "`path` is a dict" in case_problems({"discount": 0.9})[0]


def test_set_names_the_blocks_that_it_could_mean():
    document = {"ambiguity": [{"total_variation": {"radius": radius}} for radius in (0.1, 0.2)]}
    with pytest.raises(InputError, match=r"or `ambiguity\.1\.total_variation\.radius`"):
        with_overrides(document, ["ambiguity.total_variation.radius=0.3"])
