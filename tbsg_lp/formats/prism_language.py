"""Models in the PRISM language, which Storm builds and hands over as UMB."""

import os
import tempfile
from pathlib import Path

from tbsg_lp.errors import FormatError, require
from tbsg_lp.formats.draft import Draft
from tbsg_lp.formats.exchange import Choices
from tbsg_lp.formats.files import FilePath, read_bytes
from tbsg_lp.formats.umb import read_umb


def read_prism_language(path: FilePath, choices: Choices) -> Draft:
    """Build the reachable states of a model, with all its labels and rewards."""
    stormpy = require("stormpy", "prism")
    text = read_bytes(path).decode("utf-8-sig")
    options = stormpy.BuilderOptions()
    options.set_build_all_labels()
    options.set_build_all_reward_models()
    options.set_build_choice_labels()
    options.set_build_state_valuations(choices.variables)
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(folder, "model.prism"), Path(folder, "model.umb")
        source.write_text(text, "utf-8")
        try:
            program = stormpy.parse_prism_program(source, prism_compatibility=True)
            if choices.constants:
                program, _ = stormpy.instantiate_constants(program, choices.constants)
            if missing := [constant.name for constant in program.constants if not constant.defined]:
                raise FormatError(
                    f"it needs values for the constants {', '.join(missing)}; "
                    f"give constants= (--constant {missing[0]}=...)"
                )
            stormpy.io.export_to_umb(stormpy.build_model(program, options=options), built)
        except FormatError:
            raise
        except (stormpy.exceptions.StormError, RuntimeError, ValueError) as error:
            message = str(error).strip().replace(str(source), os.fspath(path))
            raise FormatError(f"Storm cannot build it: {message}") from None
        return read_umb(built, choices)
