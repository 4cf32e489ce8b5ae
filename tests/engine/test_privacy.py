"""What gets published holds no password and no path of this machine."""

import pytest

import simstudy as ss
from simstudy.study.privacy import publishable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://ann:s3c@r/et@db:5432/x", "postgresql://ann:***@db:5432/x"),
        ("db='mysql+pymysql://ann:s3cret@db'", "db='mysql+pymysql://ann:***@db'"),
        ("https://example.org/a/b?x=1&access_token=s3cret", "https://example.org/a/b?x=1&access_token=***"),
        ("http://example.org:8080/a/b", "http://example.org:8080/a/b"),
        ("/srv/my client/w.csv", ".../w.csv"),
        ("No such file: '/srv/my client/w.csv'", "No such file: '.../w.csv'"),
        ("cannot open /srv/client/w.csv for reading", "cannot open .../w.csv for reading"),
        (r"out=C:\Users\ann\results", "out=.../results"),
        ("sqlite:////srv/client/w.db", ".../w.db"),
        ("bias/SE in mg /day, 1/2", "bias/SE in mg /day, 1/2"),
    ],
)
def test_text_is_made_publishable(text, shown):
    assert publishable(text) == shown


def test_the_report_and_the_config_hold_neither(project):
    project.add("def reads(data, db): return data[0] if data[0] < 1 else open('/srv/client/absent.csv')")
    project.edit("model.py", "def draw(rng, n)", "def draw(rng, n, db)")
    settings = ["estimators.reads=model.reads", "factors.db=['sql://ann:s3cret@db/x']", f"out={project.out}"]
    results = ss.run_config(project.folder / "study.yaml", *settings)
    results.report(figures={"automatic": False})
    assert "absent.csv" in (project.out / "report.html").read_text(encoding="utf-8")
    for name in ("report.html", "config.yaml", "summary.csv"):
        text = (project.out / name).read_text(encoding="utf-8")
        assert not any(private in text for private in ("s3cret", "/srv/client", str(project.folder)))
