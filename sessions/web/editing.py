"""A form for settings that someone else, or another tab, can change while it is open."""

from typing import Any, ClassVar

from django import forms

from sessions.domain.lenient import digest


def version_input() -> forms.HiddenInput:
    """Make the input for the version that a form replaces. `static/js/forms.js` keeps it with a draft of the form."""
    return forms.HiddenInput({"data-version": True})


class EditingForm(forms.Form):
    """Refuses once to save over a change that its sender has not seen. `initial` must be what is stored now."""

    drawn_by_hand: ClassVar[dict[str, str]] = {}
    """The labels of any values in `initial` that the template has its own inputs for."""

    replacing = forms.CharField(required=False, widget=version_input())

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["replacing"].initial = lambda: " ".join(self._versions())

    def clean(self) -> None:
        seen, versions = self.cleaned_data.pop("replacing", "").split(), self._versions()
        if changed := [f"“{label}”" for version, label in versions.items() if seen and version not in seen]:
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data[self.add_prefix("replacing")] = " ".join(versions)
            raise forms.ValidationError(
                f"Nothing was saved, because {' and '.join(changed)} changed after you opened this page. "
                "Open the page in another tab to see how, or save again to replace that with what is here."
            )

    def _versions(self) -> dict[str, str]:
        """Return a short digest of each stored value, with its label."""
        labels = {each.name: str(each.label) for each in self if each.name != "replacing"} | self.drawn_by_hand
        return {digest(f"{name}={self.initial.get(name)}").hex()[:12]: label for name, label in labels.items()}
