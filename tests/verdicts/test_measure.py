"""The measure must not flatter the checker."""

import contextlib
import io
import unittest
from dataclasses import replace

from manifest import Program
from measure import Finding, Verdict, is_right, summarize

CORRECT = Program("correct", "plain", "server", "true")
DEFECT = replace(CORRECT, group="planted", rules=["no-crash"], party="server")
CRASH = Finding("error", "no-crash", "server")
PASSED, FAILED = Verdict(0, [], ""), Verdict(1, [CRASH], "")
WARNED = Verdict(0, [replace(CRASH, level="warning")], "")


class Scoring(unittest.TestCase):
    def test_a_defect_needs_its_rule_and_its_party_alone(self):
        victim = replace(CRASH, party="client")
        self.assertTrue(is_right(DEFECT, FAILED))
        for findings in ([], [victim], [CRASH, victim], [replace(CRASH, rule="no-flood")]):
            self.assertFalse(is_right(DEFECT, Verdict(1, findings, "")), findings)
        for status in (0, 2, 3):
            self.assertFalse(is_right(DEFECT, replace(FAILED, status=status)), status)

    def test_a_warning_or_a_refusal_counts_only_where_the_manifest_says_so(self):
        refused = Verdict(2, [], "the calm run failed")
        self.assertFalse(is_right(DEFECT, WARNED))
        self.assertTrue(is_right(replace(DEFECT, warning=True), WARNED))
        self.assertFalse(is_right(replace(DEFECT, refusal="no tool"), refused))
        self.assertTrue(is_right(replace(DEFECT, refusal="calm run"), refused))

    def test_a_correct_program_must_exit_with_0(self):
        self.assertTrue(is_right(CORRECT, WARNED))
        for status in (1, 2, 3):
            self.assertFalse(is_right(CORRECT, replace(PASSED, status=status)), status)

    def test_the_target_is_95_percent_and_no_false_alarm(self):
        found, missed = [(DEFECT, FAILED)], [(DEFECT, PASSED)]
        with contextlib.redirect_stdout(io.StringIO()):
            self.assertTrue(summarize(19 * found + missed))
            self.assertFalse(summarize(18 * found + missed))
            self.assertFalse(summarize(20 * found + [(CORRECT, FAILED)]))
