"""``simstudy list``."""

from argparse import Namespace

from simstudy.config import catalogue


def list_studies(_: Namespace) -> None:
    studies = catalogue.options("study")
    width = max(map(len, studies))
    for name in studies:
        print(f"{name:<{width}}  {catalogue.title_of(name)}")
    print("\nConfig groups:")
    for group in catalogue.groups():
        if group != "study":
            print(f"  {group}: {', '.join(catalogue.options(group))}")
