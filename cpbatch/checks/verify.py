"""The check of a workspace case: its verify script."""

from cpbatch.checks.base import Broken, Check, Subject, Verdict
from cpbatch.records import VERIFY, Call


class Verify(Check):
    """`value` is the case. If its script has changed since the agent worked, the stored changes are verified again."""

    def __call__(self, subject: Subject) -> Verdict:
        record, work = subject.record, subject.record.work
        if record.stop_reason == "max_turns":
            return Verdict(False, f"the agent ran out of its {self.value.max_turns} turns")
        if not work or not work.verification or work.verification.digest != self.value.verify_digest:
            if not work or work.changes is None:
                raise Broken("the changes were too large to keep, so they cannot be verified again; use --redo ok")
            record = subject.ask(Call(provider=VERIFY, model=VERIFY, prompt="", case=self.value, changes=work.changes))
        if not record.work or not (verification := record.work.verification):
            raise Broken(record.error)
        return Verdict(verification.passed, verification.output or None)
