from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.core.exceptions import ValidationError

from sessions.access.models import Project, ReviewerGroup, Role, Scope
from sessions.infrastructure.days import ZoneField
from sessions.infrastructure.errors import Refused
from sessions.web.editing import EditingForm


@contextmanager
def refusals_on(form: forms.BaseForm) -> Iterator[None]:
    """Show a refusal beside the form that led to it."""
    try:
        yield
    except Refused as refusal:
        form.add_error(None, str(refusal))
    except ValidationError as error:
        form.add_error(None, " ".join(error.messages))


def secret_field(label: str, help_text: str) -> forms.CharField:
    """Make a field whose value is never sent back to the browser, even beside an error."""
    widget = forms.PasswordInput({"autocomplete": "off"})
    return forms.CharField(label=label, help_text=help_text, max_length=2000, widget=widget)


def _username(**options: Any) -> forms.CharField:
    return forms.CharField(max_length=150, validators=[UnicodeUsernameValidator()], **options)


def _roles() -> forms.MultipleChoiceField:
    messages = {"required": "Choose at least one role."}
    return forms.MultipleChoiceField(choices=Role.choices, widget=forms.CheckboxSelectMultiple, error_messages=messages)


class PasswordForm(forms.Form):
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 10 characters.",
    )


class AccountForm(PasswordForm):
    username = _username(widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none"}))
    field_order = ["username", "password"]


class InvitationForm(forms.Form):
    username = _username(help_text="The name of their account, whether it is new or already in another project.")
    roles = _roles()


class AccessForm(EditingForm):
    roles = _roles()
    groups = forms.ModelMultipleChoiceField(
        ReviewerGroup.objects.none(), required=False, widget=forms.CheckboxSelectMultiple, label="Reviewer groups"
    )

    def __init__(self, project: Project, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["groups"].queryset = project.groups.all()  # type: ignore[attr-defined]
        if not project.groups.exists():
            del self.fields["groups"]


class GroupForm(forms.Form):
    name = forms.SlugField(max_length=50, help_text="Letters, digits and hyphens, such as finance.")


class KeyForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What will use it. The log records this name.")
    scopes = forms.MultipleChoiceField(choices=Scope.choices, widget=forms.CheckboxSelectMultiple)
    personal = forms.BooleanField(required=False, label="Mine: it stops working if I am deactivated")


class ProjectNameForm(forms.Form):
    name = forms.CharField(max_length=100)


class ProjectForm(ProjectNameForm, EditingForm):
    reporting_zone = ZoneField(label="Reporting time zone", help_text="Where a day of costs, or of a budget, starts.")


class NewProjectForm(ProjectNameForm):
    slug = forms.SlugField(max_length=50, label="Short name", help_text="Used in addresses and with --project.")
