"""Copy a signed checkpoint to the folder or the webhook that keeps it outside Watchbill."""

from pathlib import Path

from django.conf import settings

from sessions.log.models import Checkpoint
from sessions.log.signing import write_durably


def copy_outside(checkpoint: Checkpoint) -> str:
    """Return what went wrong, if anything did. A later checkpoint covers all that an earlier one did."""
    folder, url = settings.WATCHBILL_CHECKPOINT_FOLDER, settings.WATCHBILL_CHECKPOINT_URL
    if checkpoint.copied or not (folder or url):
        return ""
    import httpx2  # Slow to load, and most installs never need it.

    try:
        if folder:
            (of_project := Path(folder) / checkpoint.project.slug).mkdir(parents=True, exist_ok=True)
            write_durably(of_project / f"{checkpoint.at:%Y%m%dT%H%M%SZ}-{checkpoint.size}.txt", checkpoint.note)
        headers = {"content-type": "text/plain; charset=utf-8"}
        if url and not (reply := httpx2.post(url, content=checkpoint.note, headers=headers, timeout=10)).is_success:
            return f"The webhook for checkpoints answered {reply.status_code}."
    except OSError as error:
        return f"The folder for checkpoints cannot be written: {error.strerror}."
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"The webhook for checkpoints could not be reached ({type(error).__name__})."
    Checkpoint.objects.filter(pk=checkpoint.pk).update(copied=True)
    return ""
