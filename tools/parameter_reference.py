"""Write the parameter tables of docs/parameters.md from the settings dataclasses.

With --check, write nothing, and exit with status 1 if the page is out of date.
"""

import json
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY_ROOT))

from lcrst_tracker.pipeline.config import Config  # noqa: E402
from lcrst_tracker.trackers.settings import TrackerSettings  # noqa: E402

PAGE_PATH = REPOSITORY_ROOT / "docs" / "parameters.md"
GENERATED_MARKER = "<!-- `make docs` writes everything below. -->\n"
TITLE_BY_GROUP = {
    "node": "Node",
    "pipeline": "Targets and history",
    "spatial": "Bearing and range",
    "detector": "Detector",
}


def format_row(*cells):
    return "| " + " | ".join(cells) + " |"


def format_table(title, settings_by_heading, excluded_names=()):
    """Return the lines of a table with one column of values for each of the settings objects.

    They must all be of one class. If no setting remains, there are no lines.
    """
    rows = []
    for name, spec in next(iter(settings_by_heading.values())).get_specs().items():
        if name in excluded_names:
            continue
        values = [f"`{json.dumps(getattr(item, name))}`" for item in settings_by_heading.values()]
        if spec.value_range:
            allowed_values = "{:.10g} to {:.10g}".format(*spec.value_range)
        else:
            allowed_values = ", ".join(spec.choices)
        description = spec.description.replace("|", r"\|")
        rows.append(format_row(f"`{name}`", *values, allowed_values, description))
    if not rows:
        return []
    header = ["Name", *settings_by_heading, "Allowed", "Meaning"]
    return ["", f"## {title}", "", format_row(*header), format_row(*["---"] * len(header)), *rows]


def format_reference():
    config, lines = Config(), []
    for group_name, title in TITLE_BY_GROUP.items():
        lines += format_table(title, {"Default": config.get_groups()[group_name]})
    trackers_by_class = {}
    for name, settings in config.trackers.items():
        trackers_by_class.setdefault(type(settings), {})[name.replace("-", "_")] = settings
    for trackers in trackers_by_class.values():
        title = "Under " + ", ".join(f"`trackers.{name}`" for name in trackers)
        lines += format_table(title, trackers, excluded_names=TrackerSettings.get_specs())
    return "\n".join(lines) + "\n"


def main():
    page = PAGE_PATH.read_text()
    introduction = page[: page.index(GENERATED_MARKER)]
    expected_page = introduction + GENERATED_MARKER + format_reference()
    if "--check" in sys.argv:
        sys.exit(0 if page == expected_page else 1)
    PAGE_PATH.write_text(expected_page)


if __name__ == "__main__":
    main()
