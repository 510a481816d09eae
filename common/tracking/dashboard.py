"""A W&B workspace for each study, over the runs that `logger=wandb` sends."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.errors import WithheldError, describe
from common.experiment.options import Options
from common.experiment.study import Study
from common.files import digest, read_note, write_record
from common.tracking.session import import_wandb


def workspace(study: Study, entity: str, project: str) -> Any:
    """Build the study's workspace, without using the network."""
    import_wandb()
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as views

    def section(name: str, section_panels: Sequence[Any]) -> Any:
        return views.Section(name=name, panels=[*section_panels], is_open=True)

    curves = [panels.LinePlot(title=key, x="step", y=[key]) for key in study.curves]
    figures = [
        panels.MediaBrowser(title=key, media_keys=[f"figure/{key}"]) for key in study.figures
    ]
    return views.Workspace(
        entity=entity,
        project=project,
        name=study.name,
        sections=[section("Training", curves), section("Report", figures)],
        runset_settings=views.RunsetSettings(
            filters=f"Config('study') == {study.name!r}",
            groupby=[views.Config("experiment"), views.Config("condition")],
        ),
    )


def save_workspace(study: Study, options: Options) -> str:
    """Save the workspace and return its URL. The URL is noted, so that a second save updates it."""
    wandb, logger = import_wandb(), options.logger
    import wandb_workspaces.workspaces as views

    note = None
    try:
        entity = logger.entity or wandb.Api().default_entity
        name = digest([entity, logger.project, study.name])[:16]
        note = Path(options.root, "wandb", "views", f"{name}.json")
        view = workspace(study, entity, logger.project)
        if url := read_note(note).get("url"):
            fresh, view = view, views.Workspace.from_url(url)
            view.sections, view.runset_settings = fresh.sections, fresh.runset_settings
        url = str(view.save().url)
    except Exception as error:
        deleted = f" If the view was deleted, delete {note} too." if note and note.exists() else ""
        raise WithheldError(
            f"W&B did not save the workspace for {study.name} ({describe(error)}). It needs the "
            f"network, `wandb login`, and the project '{logger.project}' to exist.{deleted}"
        ) from None
    write_record(note, {"url": url})
    return url
