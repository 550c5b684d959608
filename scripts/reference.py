"""Write docs/options.md from the declarations in `drf.options`."""

from drf.options import JOBS
from drf.runtime.declarations import Job

from .plugin_zip import ROOT

PAGE = ROOT / "docs" / "options.md"
_INTRODUCTION = """# Options

`python -m scripts.reference` writes this page from `drf/options.py`. In Python, an option's keyword is its flag with
underscores. Required options are in bold. [Algorithms](algorithms.md) says what the jobs do and write.
"""


def _section(job: Job) -> str:
    interfaces = [f"`drf:{job.name}`"] if job.group else []
    interfaces += [f"`drf {job.command}`", f"`api.{job.name}`"]
    figures = ", ".join(figure.name.upper() for figure in job.figures)
    lines = [f"## {job.title}", "", f"{', '.join(interfaces)}. Returns {figures}.", ""]
    lines += ["| QGIS | Command line | Meaning |", "|---|---|---|"]
    for option in job.options:
        key = f"**{option.key}**" if option.required else option.key
        in_qgis = key if job.group and option.in_qgis else ""
        lines.append(f"| {in_qgis} | `{option.flag}` | {option.description} |")
    return "\n".join(lines) + "\n"


def reference() -> str:
    return "\n".join([_INTRODUCTION, *map(_section, JOBS.values())])


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8", newline="\n")
