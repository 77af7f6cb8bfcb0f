"""An evaluation of a task's outcome runs on a model of its own, whose tokens are not in any turn's count."""

from sessions.domain.notes import DesiredOutcome, Evaluation
from sessions.domain.prices import ChargeKind, Extra, metered
from sessions.domain.rows import Note, Task
from sessions.domain.tallies import added_up


def charge_evaluations(task: Task, notes: list[Note]) -> None:
    """`notes` are the session's evaluations and desired outcomes."""
    models = {note.key: note.facts.model for note in notes if isinstance(note.facts, DesiredOutcome)}
    extras, unpriced = list(task.extras), set(task.unpriced)
    for note in notes:
        if not isinstance(evaluation := note.facts, Evaluation) or note.turn_key != task.key:
            continue
        if not evaluation.usage:
            unpriced.add("The tokens of an outcome evaluation are not in the capture.")
        elif not (model := models.get(evaluation.outcome_id or "")):
            unpriced.add("The model of an outcome evaluation is not in the capture, so its tokens have no price.")
        else:
            extras += (Extra(ChargeKind.TOKENS, model, meter, 0, n) for meter, n in metered(evaluation.usage).items())
    task.extras, task.unpriced = added_up(extras), tuple(sorted(unpriced))
