"""A paper's table, as it is printed, gives the right published values."""

import pytest

import simstudy as ss


def draw(rng, n, error):
    return rng.normal(size=n)


def claims(text, folder, **entry):
    (folder / "table.csv").write_bytes(text.encode())
    entry = {"table": folder / "table.csv", "reps": 1000, "names": {"OLS": "least_squares"}} | entry
    return ss.Study(
        draw,
        {"n": [50, 1000], "error": ["normal", "t3"]},
        {"beta": [0, 1]},
        {"least_squares": len, "huber": len, "ridge": ss.sweep(lambda x, k, a: 0, k=[0.5, 1], a=[1, 2])},
        losses={"test_error": lambda estimates, truths: 0},
        published=[entry],
    ).claims


def cells(found):
    return {(x.where["n"], x.where["error"], x.variant): (x.value, x.decimals, x.mcse) for x in found}


COVERAGE = {"measure": "coverage", "scale": 100}
CLEAN = "n,error,OLS,huber\n50,normal,94.1,93.8 (0.8)\n,t3,95.2,—\n1000,normal,95.0,94.95\n"
WANTED = {
    (50, "normal", "least_squares"): (0.941, 3, None),
    (50, "normal", "huber"): (0.938, 3, 0.008),
    (50, "t3", "least_squares"): (0.952, 3, None),
    (1000, "normal", "least_squares"): (0.95, 3, None),
    (1000, "normal", "huber"): (0.9495, 4, None),
}
FORMS = {
    "clean": CLEAN,
    "title and notes": f"Table 2: coverage, %, 2011\n\n{CLEAN}Note: a, b and c\n* p < 0.05\nBy us,,,\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
    "tabs, case and stars": CLEAN.replace(",", "\t").upper().replace("94.1", "94.1**").replace(")", ")ᵃ"),
    "percent signs": CLEAN.replace("94.1", "94.1%").replace("93.8 (0.8)", "93.8 % ± 0.8 %"),
    "ditto marks": CLEAN.replace("\n,t3", "\n〃,t₃").replace("—", "n/a").replace("1000", '"1,000"'),
    "footnotes on names": CLEAN.replace("OLS", "OLS*").replace("huber", "Huber (a)").replace("t3", "t3†"),
    "typographic dashes": CLEAN.replace("OLS", "Least–squares"),
    "a row of units": CLEAN.replace("huber\n", "huber\n,,(%),%\n"),
    "remarks": CLEAN.replace("\n", ",Remarks\n"),
    "spaces": CLEAN.replace("\n,", "\n50,").replace(",", " "),
    "Markdown": "| n | error | OLS | huber |\n|---|---|--:|--:|\n"
    + "".join(f"|{line.replace(',', '|')}|\n" for line in CLEAN.splitlines()[1:]),
    "keys last": "huber,OLS,error,n\n93.8 (0.8),94.1,normal,50\n-,95.2,t3,\n94.95,95.0,normal,1000\n",
    "errors below": CLEAN.replace(" (0.8)\n", "\n,,,(0.8)\n"),
    "header on each page": CLEAN.replace("1000", "n,error,OLS,huber\n1000"),
    "panels": "error,OLS,huber\n(a) n = 50,,\nnormal,94.1,93.8 (0.8)\nt3,95.2,\nn=1000\nnormal,95.0,94.95\n",
    "spanning headings": ",n=50,,n=1000\nMethod,error=normal,error=t3,error=normal\nOLS,94.1,95.2,95.0\n"
    "Huber,93.8 (0.8),–,94.95\n",
    "levels below a name": ",,n,\nerror,variant,50,1000\nnormal,OLS,94.1,95.0\n,huber,93.8 (0.8),94.95\n"
    "t3,OLS,95.2,\n",
    "as pandas writes it": "n,50,50,1000\nerror,normal,t3,normal\nvariant,,,\nOLS,94.1,95.2,95.0\n"
    "huber,93.8 (0.8),,94.95\n",
    "no heading over the keys": ',OLS,huber\n"n=50, error=normal",94.1,93.8 (0.8)\nn=50 error=t3,95.2,-\n'
    "n=1000; error=normal,95.0,94.95\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_values(form, tmp_path):
    assert cells(claims(FORMS[form], tmp_path, **COVERAGE)) == WANTED


def test_measures_estimands_tuning_and_levels_can_be_headings_or_keys(tmp_path):
    text = (
        "estimand,k,ridge(a=1),,,huber\n,,Bias,Empirical SE,Power (%); α=1%,test error\n"
        "beta[1],0.50,−.12,1.50e-2,81,2.5\n,1,–0.20,.020,7,2.5\n"
    )
    found = claims(text, tmp_path, scale={"bias": 10})
    assert [(x.variant, x.measure, x.estimand, x.level, x.value, x.decimals) for x in found[:4]] == [
        ("ridge(k=0.5, a=1)", "bias", "beta[1]", None, -0.012, 3),
        ("ridge(k=0.5, a=1)", "empirical_se", "beta[1]", None, 0.015, 4),
        ("ridge(k=0.5, a=1)", "rejection_rate", "beta[1]", 0.99, 0.81, 2),
        ("huber", "mean_estimate", "test_error", None, 2.5, 1),
    ]
    assert len(found) == 7  # huber has no k, so its second row repeats the first
    (claim,) = claims("ridge(a=2, k=1.0)\n0.25\n", tmp_path, measure="mse")
    assert claim.variant == "ridge(k=1, a=2)"


def test_names_leave_out_what_the_study_lacks_and_known_picks_cells(tmp_path):
    text = "size,error,OLS,LAD\n50,N(0,1),94.1,about 9\n,Cauchy,80.0,1\n,t3,95.2,2\n"
    names = {"OLS": "least_squares", "LAD": None, "size": "n", "N(0,1)": "normal", "Cauchy": None}
    known = [{"where": {"error": "t3", "variant": "OLS"}, "reason": "a misprint"}]
    found = claims(text, tmp_path, **COVERAGE, names=names, known=known)
    assert [(x.where["error"], x.known) for x in found] == [("normal", None), ("t3", "a misprint")]


def test_parentheses_can_hold_another_measure(tmp_path):
    found = claims("huber\n1.02 (0.31)\n", tmp_path, measure="mean_estimate", parentheses="empirical_se")
    assert [(x.measure, x.value, x.mcse) for x in found] == [
        ("mean_estimate", 1.02, None),
        ("empirical_se", 0.31, None),
    ]


@pytest.mark.parametrize(
    ("text", "entry", "message"),
    [
        (
            CLEAN.replace("huber", "hubert"),
            {},
            "row 1, column 4: unknown heading 'hubert'. Did you mean 'huber'",
        ),
        (CLEAN.replace("OLS", "huber*"), {}, "row 2, column 4: row 2, column 3 has another value"),
        (CLEAN.replace("95.2", "9S.2"), {}, "row 3, column 3: cannot read '9S.2'"),
        (CLEAN.replace("95.2", ">99.9"), {}, "row 3, column 3: '>99.9' is a bound"),
        (CLEAN.replace("95.2", "95,2"), {}, "row 3, column 5: this cell has no heading"),
        (CLEAN.replace("\n,t3", "\nt3"), {}, "row 3: it has 3 cells"),
        (CLEAN.replace("(0.8)", "(8)"), {}, "row 2, column 4: is the error"),
        (CLEAN.replace("50,", ","), {}, "row 2, column 1: this key is empty"),
        (CLEAN.replace("50,", "fifty,"), {}, "row 2, column 1: cannot read 'fifty' as a level of n"),
        (CLEAN.replace(",t3", ",normal"), {}, "row 3, column 3: row 2, column 3 has another value"),
        (CLEAN.replace("1000", "Skewed errors\n1000"), {}, "row 4, column 1: unknown heading"),
        (CLEAN.replace("OLS", "OLS n=20"), {}, "row 2, column 3: the n is given twice"),
        (CLEAN, {"scale": None}, "row 2, column 3: .* share from 0 to 1, not 94.1. For percentages"),
        (CLEAN, {"measure": None}, "row 2, column 3: nothing says which measure"),
        (
            "n,OLS\n50,5.2%\n1000,3.1\n",
            {"measure": "relative_bias", "scale": None},
            "row 3, column 2: only some",
        ),
        ("n;OLS\n50;1.250\n", {"measure": "mse"}, "row 2, column 2: 1.250 may be 1250"),
        ("k,ridge\n1,94.1\n", {}, "row 2, column 2: say which a of ridge"),
        ("n,OLS\n", {}, "no row of numbers"),
        ("n,OLS\n50,-\n", {}, "has no values"),
        (CLEAN, {"scale": {"coverge": 100}}, "Did you mean 'coverage'"),
        (CLEAN, {"known": [{"n": 50}]}, "must be a reason"),
        (CLEAN, {"reps": "many"}, "^published.reps must be .* or exact"),
        (CLEAN, {"level": 95}, "^published.level"),
        (CLEAN, {"scale": -1}, "^published.scale"),
        (CLEAN, {"known": " "}, "^published.known"),
        (CLEAN, {"measure": "coverge"}, "^unknown measure"),
        (CLEAN, {"reference": "hubert"}, "^unknown estimator"),
        (CLEAN, {"reps": "exact"}, "row 2, column 4: an exact value has no Monte Carlo error"),
        ("Coverage by share missing (%)\nOLS\n0.94\n", {"scale": None}, "no coverage is over 1"),
        (CLEAN, {"table": "absent.csv"}, "cannot read absent.csv"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(text, entry, message, tmp_path):
    with pytest.raises(ss.StudyError, match=message):
        claims(text, tmp_path, **COVERAGE | entry)


@pytest.mark.parametrize(
    ("title", "scale", "values"),
    [
        ("Table 2. Exact coverage (%) of nominal 95% intervals", None, [0.941, 3]),
        ("Table 2\nResults, in per cent", None, [0.941, 3]),
        ("Bias [%] and coverage", None, [0.941, 0.03]),
        ("Table 2. Coverage (%) and bias", {"coverage": 1000}, [0.0941, 3]),
        ("Bias of 95% intervals", {"coverage": 100}, [0.941, 3]),
    ],
)
def test_a_title_can_put_shares_and_the_measure_that_it_names_in_percent(title, scale, values, tmp_path):
    found = claims(f"{title}\nmethod,coverage,bias\nOLS,94.1,3.0\n", tmp_path, scale=scale)
    assert [claim.value for claim in found] == values
