"""Run several fits side by side, so that each pass over the data serves them all."""

from collections.abc import Sequence
from typing import TypeVar

from lr_spark.core.objective import Passes
from lr_spark.core.shards import Shards
from lr_spark.core.sweep import Answer, Query, sweep

T = TypeVar("T")


def together(fits: Sequence[Passes[T]]) -> Passes[list[T]]:
    """Takes as many passes as the longest of them."""
    results: dict[int, T] = {}
    replies: dict[int, list[Answer] | None] = dict.fromkeys(range(len(fits)))
    while True:
        asked: dict[int, list[Query]] = {}
        for index, reply in replies.items():
            try:
                asked[index] = next(fits[index]) if reply is None else fits[index].send(reply)
            except StopIteration as finished:
                results[index] = finished.value
        if not asked:
            return [results[index] for index in range(len(fits))]
        answers = iter((yield [query for queries in asked.values() for query in queries]))
        replies = {index: [next(answers) for _ in queries] for index, queries in asked.items()}


class Sweeper:
    """Answers queries from the shards and counts the passes."""

    def __init__(self, shards: Shards) -> None:
        self.shards, self.passes = shards, 0

    def run(self, fits: Sequence[Passes[T]]) -> list[T]:
        everything = together(fits)
        try:
            queries = next(everything)
            while True:
                answers = sweep(self.shards, queries)
                self.passes += 1
                queries = everything.send(answers)
        except StopIteration as finished:
            return finished.value
