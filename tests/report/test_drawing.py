"""A figure is drawn only when it would change, and other processes draw it just as this one would."""

import os
import time

import matplotlib.pyplot as plt
import pytest

from simstudy.report.figures import sharing
from tests.report import studies

# Its images hold the number of the process that drew them.
SCRIPT = """import os, time
import matplotlib.pyplot as plt
{wait}
fig = plt.figure()
fig.savefig = lambda file, **settings: file.write(str(os.getpid()).encode())

fig.savefig("unused")
"""


def test_only_figures_that_would_change_are_drawn_again(tmp_path, monkeypatch):
    drawn, images_of = [], sharing.images_of
    monkeypatch.setattr(sharing, "images_of", lambda *given: drawn.append(given) or images_of(*given))
    results = studies.run(studies.lone(), reps=20, out=tmp_path)

    def draws(**request):
        drawn.clear()
        results.report(figures={"automatic": False, "a": {"kind": "histogram", **request}}, tables=False)
        return bool(drawn)

    assert draws() and not draws()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "data:image/png" in page
    (tmp_path / "plots/a.pdf").unlink()
    assert draws() and (tmp_path / "plots/a.pdf").exists()
    assert draws(title="Another")
    with plt.rc_context({"axes.facecolor": "grey"}):
        assert draws(title="Another")


@pytest.mark.parametrize("dies", [False, True])
def test_another_process_shares_the_figures_and_its_death_loses_none(tmp_path, monkeypatch, dies):
    monkeypatch.setattr(sharing, "cpu_count", lambda: 2)
    here, flag = os.getpid(), str(tmp_path / "started")
    # This process holds on to its first figure until the other one has taken one.
    wait = (
        f"if os.getpid() != {here}: open({flag!r}, 'w').close(); {'os._exit(1)' if dies else 'pass'}\n"
        f"while not os.path.exists({flag!r}) and time.time() < {time.time() + 120}: time.sleep(0.02)"
    )
    scripts = {tmp_path / f"{name}.py": SCRIPT.format(wait=wait) for name in "abc"}
    scripts[tmp_path / "bad.py"] = "1 / 0\n\nfig.savefig()"
    drawn = sharing.images_of_all(scripts)
    assert isinstance(drawn.pop(tmp_path / "bad.py"), ZeroDivisionError)
    makers = {int(images[".png"]) for images in drawn.values()}
    assert len(drawn) == 3 and (tmp_path / "started").exists() and len(makers) == (1 if dies else 2)
