"""Reads a Chrome trace as a viewer would."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path


def ns(microseconds):
    return round(microseconds * 1000)


class Trace:
    def __init__(self, path):
        content = json.loads(Path(path).read_text(encoding="utf-8"))
        self.about, self.events = content["otherData"], content["traceEvents"]
        names = {
            (event["pid"], event["tid"]): event["args"]["name"]
            for event in self.of("M")
            if event["name"].endswith("_name")
        }
        self.tracks = [(names[pid, 0], names[pid, tid]) for pid, tid in sorted(names) if tid]
        self.rows = defaultdict(list)
        for event in self.events:
            if event["ph"] != "M":
                event["track"] = names[event["pid"], 0], names[event["pid"], event["tid"]]
            if event["ph"] == "X":
                event["span"] = ns(event["ts"]), ns(event["ts"]) + ns(event["dur"])
                self.rows[event["track"]].append(event)
        for row in self.rows.values():
            assert all(one["span"][1] <= other["span"][0] for one, other in pairwise(row))

    def of(self, phase):
        return [event for event in self.events if event["ph"] == phase]

    def slices(self, category):
        return [event for event in self.of("X") if event["cat"] == category]

    def enclosing(self, end):
        (found,) = (e for e in self.rows[end["track"]] if ns(end["ts"]) in range(*e["span"]))
        return found

    def arrows(self):
        """The two slices that each arrow joins."""
        heads = {event["id"]: event for event in self.of("f")}
        assert len(heads) == len(self.of("s"))
        for tail in self.of("s"):
            head = heads[tail["id"]]
            assert (head["bp"], head["name"], head["cat"]) == ("e", tail["name"], tail["cat"])
            assert tail["ts"] < head["ts"]
            yield self.enclosing(tail), self.enclosing(head)
