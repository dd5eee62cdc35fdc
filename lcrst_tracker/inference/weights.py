"""Finds a network's files in the `weights` directory or the user's cache. Does not import NumPy."""

import os
from collections.abc import Mapping
from pathlib import Path

from ..core.errors import InputError

# A glob pattern for each file. NanoTrack's and ViTTrack's keys are OpenCV's parameter names.
NANOTRACK_PATTERNS = {"backbone": "*backbone*.onnx", "neckhead": "*head*.onnx"}
LIGHTFC_PATTERNS = {"backbone": "*lightfc*backbone*.onnx", "tracking": "*lightfc*tracking*.onnx"}
VIT_PATTERNS = {"net": "*vit*.onnx"}
SCENE_NETWORK_PATTERNS = {"yolox": "*yolox*.onnx", "osnet": "*osnet*.onnx"}
NANOTRACK_CACHE_NAME = "nanotrackv3"  # a scene network's cache name is its key
_SCENE_NETWORK_DESCRIPTIONS = {
    "yolox": "the detector YOLOX-Nano",
    "osnet": "the re-identification network OSNet",
}


def get_cache_directory(cache_name: str) -> Path:
    """Return where `lcrst weights` installs one network. It is created with all of its files."""
    cache_root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache_root, "lcrst_tracker", cache_name)


def get_nanotrack_cache_directory() -> Path:
    """Return where `lcrst weights` installs NanoTrack v3."""
    return get_cache_directory(NANOTRACK_CACHE_NAME)


def find_nanotrack_directory(weights_directory: str) -> str:
    """Return the directory from which NanoTrack is loaded, or "" if there is none.

    That is `weights_directory`, unless it is "" or contains only another network's files. The
    fallback is the cache directory, if it exists.
    """
    if has_weight_files(weights_directory, NANOTRACK_PATTERNS):
        return weights_directory
    scene_patterns = [{network: glob} for network, glob in SCENE_NETWORK_PATTERNS.items()]
    has_other_network = any(
        has_weight_files(weights_directory, patterns)
        for patterns in (LIGHTFC_PATTERNS, VIT_PATTERNS, *scene_patterns)
    )
    if weights_directory and not has_other_network:
        return weights_directory  # so that loading reports which file is missing
    cache_directory = get_nanotrack_cache_directory()
    return str(cache_directory) if os.path.isdir(cache_directory) else ""


def find_nanotrack_files(weights_directory: str) -> dict[str, Path]:
    """Call `find_weight_files` on the result of `find_nanotrack_directory`."""
    directory = find_nanotrack_directory(weights_directory)
    if not directory:
        raise InputError(
            "this tracker needs NanoTrack's network: run `lcrst weights` once, or set `weights` to "
            "a directory that contains its files"
        )
    return find_weight_files(directory, NANOTRACK_PATTERNS)


def find_scene_network_file(network: str, weights_directory: str) -> Path | None:
    """Return the file of a key of `SCENE_NETWORK_PATTERNS`, in `weights_directory` or the cache."""
    patterns = {network: SCENE_NETWORK_PATTERNS[network]}
    for directory in (weights_directory, str(get_cache_directory(network))):
        if has_weight_files(directory, patterns):
            return find_weight_files(directory, patterns)[network]
    return None


def list_missing_scene_networks(weights_directory: str) -> list[str]:
    """Return the keys of `SCENE_NETWORK_PATTERNS` for which there is no file."""
    return [
        network
        for network in SCENE_NETWORK_PATTERNS
        if find_scene_network_file(network, weights_directory) is None
    ]


def describe_missing_scene_networks(weights_directory: str) -> str:
    """Return a sentence that names the missing scene networks and the remedy, or "" if none is."""
    missing_networks = list_missing_scene_networks(weights_directory)
    if not missing_networks:
        return ""
    descriptions = " and ".join(_SCENE_NETWORK_DESCRIPTIONS[name] for name in missing_networks)
    verb = "is" if len(missing_networks) == 1 else "are"
    return f"lcrst-reid also needs {descriptions}, which {verb} not installed: run `lcrst weights`."


def has_weight_files(directory: str, patterns: Mapping[str, str]) -> bool:
    """Return whether each pattern matches a file in `directory`. It is False for ""."""
    return bool(directory) and all(_match_files(directory, glob) for glob in patterns.values())


def find_weight_files(directory: str, patterns: Mapping[str, str]) -> dict[str, Path]:
    """Return the file that matches each pattern, under the pattern's key.

    Raises:
        InputError: if `directory` is "", or a pattern does not match exactly one file.
    """
    if not directory:
        expected_files = " and ".join(patterns.values())
        raise InputError(
            f"this tracker needs the `weights` setting: a directory that contains {expected_files}"
        )
    paths = {}
    for key, pattern in patterns.items():
        matches = _match_files(directory, pattern)
        if len(matches) != 1:
            raise InputError(
                f"weights: {directory} must contain exactly one {pattern}, but has {len(matches)}"
            )
        paths[key] = matches[0]
    return paths


def _match_files(directory: str, pattern: str) -> list[Path]:
    matches = []
    for path in Path(os.path.expanduser(directory)).glob(pattern):
        # NanoTrack's backbone pattern also matches LightFC's backbone.
        is_same_network = ("lightfc" in path.name) == ("lightfc" in pattern)
        is_macos_metadata = path.name.startswith("._")
        if is_same_network and not is_macos_metadata:
            matches.append(path)
    return matches
