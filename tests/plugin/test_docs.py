import re
import shutil
import subprocess
import sys

import pytest

from scripts.plugin_zip import ROOT, install

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search("```(sh|python)", page.read_text("utf-8"))
]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    environment = install(tmp_path_factory.mktemp("profile"))
    return environment | {"PYTHONPATH": f"{ROOT}:{environment.get('PYTHONPATH', '')}"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_in_the_docs_run(page, environment, town_files, tmp_path):
    for file in town_files:
        shutil.copy(file, tmp_path)
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert finished.returncode == 0, finished.stderr


def test_the_reference_names_every_parameter(core):
    reference = (ROOT / "docs/options.md").read_text("utf-8")
    for algorithm in core.QgsApplication.processingRegistry().providerById("drf").algorithms():
        definitions = [*algorithm.parameterDefinitions(), *algorithm.outputDefinitions()]
        names = [algorithm.id(), *(each.name() for each in definitions)]
        assert [name for name in names if name not in reference] == []
