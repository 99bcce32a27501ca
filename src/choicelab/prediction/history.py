"""Judging a table that arrives in small batches, as the agents of a simulation's loop do."""

import threading
from dataclasses import replace

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.kernels.screening import MISSING
from choicelab.messages import say
from choicelab.prediction.review import Review
from choicelab.prediction.statistics import InputStatistics

_WINDOW_CHOICES = 200  # a smaller batch is judged together with what the earlier ones showed, scaled to make up so many


class InputHistory:
    """The statistics of every batch so far. One unusual agent among many passes, and a run of them stops."""

    def __init__(self, review: Review) -> None:
        self._review = review
        self._total = InputStatistics("", 0, review.checker.create_counts())
        self._recent_counts: Floats = np.zeros(self._total.counts.shape)
        self._recent_choice_count = 0
        self._typical_counts = review.checker.create_counts()
        self._typical_choice_count = 0
        self._logged_keys: set[tuple[object, ...]] = set()
        self._lock = threading.Lock()

    def add_typical_choice(self, counts: Integers) -> None:
        """Add the `counts` of one choice that has no anomaly, and so needs no review."""
        self._typical_counts += counts
        self._typical_choice_count += 1

    def has_examples(self, counts: Integers) -> bool:
        """Return whether each anomaly in `counts` has occurred before, so that a message could describe it."""
        return all(key in self._total.examples for key in self._review.checker.list_anomalies(counts))

    def add_batch(self, batch: InputStatistics) -> None:
        """Log any new kind of note. Raise `InputError`, and forget the batch, if it violates the contract."""
        with self._lock:
            self._flush_typical_choices()
            earlier_count = min(self._recent_choice_count, max(_WINDOW_CHOICES - batch.choice_count, 0))
            counts = batch.counts + self._recent_counts * (earlier_count / max(self._recent_choice_count, 1))
            total = self._total + batch
            if batch.labels or batch.counts[:, MISSING:].any():
                examples = total.examples | batch.examples
                counts_for_review = np.where(batch.counts[:, MISSING:].any(axis=1, keepdims=True), counts, 0)
                window = replace(total, counts=counts_for_review, examples=examples)
                self._review.require_conformance(window)
            self._total = total
            self._recent_counts = counts
            self._recent_choice_count = earlier_count + batch.choice_count
            if (
                batch.examples
                or batch.availability_changes
                or self._review.checker.count_unexpected_zeros(batch.counts)
            ):
                notes = self._review.build_notes(total)
                say(*(note for key, note in notes.items() if key not in self._logged_keys))
                self._logged_keys.update(notes)

    def list_notes(self) -> list[str]:
        """Return the notes on all the batches so far."""
        with self._lock:
            self._flush_typical_choices()
            return list(self._review.build_notes(self._total).values())

    def _flush_typical_choices(self) -> None:
        if not self._typical_choice_count:
            return
        self._total += InputStatistics("", self._typical_choice_count, self._typical_counts)
        self._recent_counts = self._recent_counts + self._typical_counts
        self._recent_choice_count += self._typical_choice_count
        self._typical_counts = self._review.checker.create_counts()
        self._typical_choice_count = 0
