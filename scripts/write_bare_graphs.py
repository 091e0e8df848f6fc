"""Write the default model's graphs without their weights. Run it after changing one of its networks."""

from morphnode.model import default
from morphnode_engine.training.general import GeneralConfig, GeneralRecipe
from morphnode_engine.training.general.graphs import build_segmenter_specs
from morphnode_export.graph import export_bare_graph

recipe = GeneralRecipe(GeneralConfig(preset="general", size=default.INFO.size))
for name, spec in (recipe.build_graph_specs() | build_segmenter_specs()).items():
    default.get_bare_graph_path(name).write_bytes(export_bare_graph(spec))
