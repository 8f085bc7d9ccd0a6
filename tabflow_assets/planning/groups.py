"""Finds the parts of some work that have nothing to do with each other."""

from collections.abc import Sequence

from tabflow_assets.core.project import Project


def connected_groups(project: Project, names: Sequence[str], most: int) -> list[list[str]]:
    """Keeps the order of the names. Beyond `most` groups, unrelated ones share."""
    members = {name: [name] for name in names}
    for name in names:
        for other in project.reads(name):
            if other in members and members[other] is not members[name]:
                smaller, larger = sorted((members[other], members[name]), key=len)
                larger += smaller
                members.update(dict.fromkeys(smaller, larger))
    places: dict[str, int] = {}
    groups: dict[int, list[str]] = {}
    for name in names:
        place = places.setdefault(members[name][0], len(places) % most)
        groups.setdefault(place, []).append(name)
    return list(groups.values())
