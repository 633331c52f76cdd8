from pathlib import Path


def install_plugin(folder, module_name):
    """An SGLang that has this folder on its path calls the module's `register` in each of its processes."""
    name = module_name.rpartition(".")[2]
    plugin = Path(folder) / f"{name}-0.dist-info"
    plugin.mkdir()
    (plugin / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text(f"[sglang.srt.plugins]\n{name} = {module_name}:register\n")
