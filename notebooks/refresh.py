"""Run the notebooks and store their outputs, without the progress bars."""

from pathlib import Path

import nbclient
import nbformat


def tidy(notebook):
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


if __name__ == "__main__":
    for path in sorted(Path(__file__).parent.glob("*.ipynb")):
        nbformat.write(tidy(nbclient.execute(nbformat.read(path, 4))), path)
