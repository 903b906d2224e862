"""Parse the side and the body part from bone names, in the common naming conventions."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

# By joint, in order of preference. A keyword that two joints share maps to the one that has no other match.
LIMB_KEYWORDS = {
    "UpLeg": ("upleg", "upperleg", "legupper", "thigh", "femur", "hip", "leg"),
    "Leg": ("lowerleg", "leglower", "lowleg", "loleg", "calf", "shin", "tibia", "knee", "leg"),
    "Foot": ("ankle", "foot"),
    "ToeBase": ("toebase", "ball", "toes", "toe", "foot"),
    "Arm": ("upperarm", "armupper", "uparm", "humerus", "shldr", "arm", "shoulder"),
    "ForeArm": ("forearm", "lowerarm", "armlower", "lowarm", "loarm", "radius", "elbow", "arm"),
    "Hand": ("wrist", "hand"),
    "Shoulder": ("clavicle", "collar", "shoulder"),
}
FINGER_KEYWORDS = {
    "Thumb": {"thumb"},
    "Index": {"index", "pointer", "fore"},
    "Middle": {"middle", "mid"},
    "Ring": {"ring", "third"},
    "Pinky": {"pinky", "pinkie", "little"},
}
HIPS_KEYWORDS = ("pelvis", "hips", "hip", "lowerbody")
SPINE_KEYWORDS = ("spine", "chest", "upperchest", "abdomen", "waist", "torso", "upperbody")
TWIST_TOKENS = {"twist", "roll"}
LEAF_TOKENS = {"end", "leaf", "nub"}  # a bone that only marks the tail of its parent
END_TOKENS = LEAF_TOKENS | {"tip", "top"}
CONTROL_TOKENS = {"ik", "pole", "target", "ctrl", "control", "mch", "wgt", "vis"}
PROXY_TOKENS = {"dummy", "shadow"}  # mmd_tools relays a rotation through a pair of these
# The terms of MMD's standard and semi-standard bones, after NFKC normalization. 足 is the thigh and 腕 the upper arm.
MMD_TERMS = {
    "左": "left", "右": "right", "全ての親": "root", "センター": "center", "グルーブ": "groove", "腰": "waist",
    "下半身": "lower body", "上半身": "upper body", "首": "neck", "頭": "head",
    "肩": "shoulder", "腕": "arm", "ひじ": "elbow", "肘": "elbow", "手首": "wrist",
    "足": "leg", "ひざ": "knee", "膝": "knee", "足首": "ankle", "つま先": "toe", "爪先": "toe",
    "親指": "thumb", "人指": "index", "人差指": "index", "人差し指": "index", "中指": "middle", "薬指": "ring",
    "小指": "little", "捩": "twist", "先": "tip", "ダミー": "dummy",
}  # fmt: skip
MIN_COMMON_PREFIX_FRACTION = 0.8  # a first token on this fraction of the bones is a rig prefix, and is ignored

_KEYWORDS = {"neck", "head", "root"}.union(HIPS_KEYWORDS, SPINE_KEYWORDS, *LIMB_KEYWORDS.values())
_SIDE_TOKENS = {"left": "Left", "l": "Left", "lf": "Left", "right": "Right", "r": "Right", "rt": "Right"}
_IGNORED_TOKENS = {
    "bone", "jnt", "jt", "joint", "j", "bind", "bn", "def", "skin", "bend", "stretch", "fk", "c", "m", "x",
}  # fmt: skip
_TOKEN_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MMD_TERM_PATTERN = re.compile("|".join(sorted(MMD_TERMS, key=len, reverse=True)))


@dataclass(frozen=True)
class ParsedBoneName:
    side: str  # "Left", "Right" or ""
    keyword: str  # the body part, or "" for a helper bone or an unrecognised name
    tokens: frozenset[str]  # lowercase, without the side and `_IGNORED_TOKENS`


def parse_bone_names(bone_names: Sequence[str]) -> list[ParsedBoneName]:
    """Parse the names of all bones of a rig. A common prefix is ignored, even if it is "R" or "Control"."""
    token_lists = [_tokenize_name(name) for name in bone_names]
    while token_lists:
        prefix, bone_count = Counter(tokens[0] if tokens else "" for tokens in token_lists).most_common(1)[0]
        if not prefix or bone_count < MIN_COMMON_PREFIX_FRACTION * len(token_lists):
            break
        token_lists = [tokens[1:] if tokens[:1] == [prefix] else tokens for tokens in token_lists]
    return [_parse_tokens(tokens) for tokens in token_lists]


def _tokenize_name(name: str) -> list[str]:
    """Lowercase English tokens of `name` without its namespace. NFKC converts full-width letters to ASCII."""
    text = re.split("[:|]", unicodedata.normalize("NFKC", name))[-1]
    text, term_count = _MMD_TERM_PATTERN.subn(lambda match: f" {MMD_TERMS[match[0]]} ", text)
    if term_count:  # an untranslated remainder marks an accessory: 肩パッド is not the shoulder
        text = re.sub(r"[^\x00-\x7f]+", " unknown ", text)
    return [token.lower() for token in _TOKEN_PATTERN.findall(text)]


def _parse_tokens(tokens: list[str]) -> ParsedBoneName:
    side = next((_SIDE_TOKENS[token] for token in reversed(tokens) if token in _SIDE_TOKENS), "")
    part_tokens = [token for token in tokens if token not in _SIDE_TOKENS and token not in _IGNORED_TOKENS]
    suffixes = ["".join(part_tokens[start_index:]) for start_index in range(len(part_tokens))]
    keyword = next((suffix for suffix in suffixes if suffix in _KEYWORDS), "")
    if part_tokens and not keyword and not side:  # no separator after the side, as in "lfemur" or "leftupleg"
        last_token = part_tokens[-1]
        for side_token, token_side in _SIDE_TOKENS.items():
            if last_token.startswith(side_token) and last_token[len(side_token) :] in _KEYWORDS:
                side, keyword = token_side, last_token[len(side_token) :]
    is_helper = not (TWIST_TOKENS | END_TOKENS | CONTROL_TOKENS).isdisjoint(part_tokens)
    return ParsedBoneName(side, "" if is_helper else keyword, frozenset(part_tokens))
