"""The standard and semi-standard bones of an MMD model, as mmd_tools imports them. No bpy."""

import numpy as np

# Japanese name, mmd_tools' translation, the English name in a PMX file, parent, head position, and the joint if any.
_TRUNK = [
    ("全ての親", "ParentNode", "master", None, (0, 0, 0), "Root"),
    ("センター", "Center", "center", "全ての親", (0, 0, 0.6), None),
    ("グルーブ", "Groove", "groove", "センター", (0, 0, 0.62), None),
    ("腰", "Waist", "waist", "グルーブ", (0, 0.02, 0.97), None),
    ("下半身", "LowerBody", "lower body", "腰", (0, 0, 1.05), "Hips"),
    ("上半身", "UpperBody", "upper body", "腰", (0, 0, 1.05), "Spine"),
    ("上半身2", "UpperBody2", "upper body 2", "上半身", (0, 0, 1.2), "Spine2"),
    ("首", "Neck", "neck", "上半身2", (0, 0, 1.47), "Neck"),
    ("頭", "Head", "head", "首", (0, 0, 1.56), "Head"),
    ("頭先", "HeadTip", "head tip", "頭", (0, 0, 1.75), None),
]
_LEFT_SIDE = [
    ("腰キャンセル", "WaistCancel", "waist cancel", "下半身", (0.09, 0, 0.9), None),
    ("足D", "LegD", "leg D", "腰キャンセル", (0.09, 0, 0.9), None),
    ("ひざD", "KneeD", "knee D", "足D", (0.09, -0.01, 0.5), None),
    ("足首D", "AnkleD", "ankle D", "ひざD", (0.09, 0, 0.08), None),
    ("足先EX", "LegTipEX", "toe2", "足首D", (0.09, -0.1, 0.02), None),
    ("足", "Leg", "leg", "腰キャンセル", (0.09, 0, 0.9), "UpLeg"),
    ("ひざ", "Knee", "knee", "足", (0.09, -0.01, 0.5), "Leg"),
    ("足首", "Ankle", "ankle", "ひざ", (0.09, 0, 0.08), "Foot"),
    ("つま先", "Toe", "toe", "足首", (0.09, -0.15, 0), "ToeBase"),
    ("足IK親", "LegIKParent", "leg IK parent", "全ての親", (0.09, 0, 0), None),
    ("足ＩＫ", "LegIK", "leg IK", "足IK親", (0.09, 0, 0.08), None),
    ("つま先ＩＫ", "ToeIK", "toe IK", "足ＩＫ", (0.09, -0.15, 0), None),
    ("肩P", "ShoulderP", "shoulder P", "上半身2", (0.03, 0, 1.42), None),
    ("肩", "Shoulder", "shoulder", "肩P", (0.03, 0, 1.42), "Shoulder"),
    ("肩パッド", "ShoulderPad", "shoulder pad", "肩", (0.15, 0, 1.47), None),
    ("肩C", "ShoulderC", "shoulder C", "肩", (0.17, 0, 1.42), None),
    ("腕", "Arm", "arm", "肩C", (0.17, 0, 1.42), "Arm"),
    ("腕捩", "ArmTwist", "arm twist", "腕", (0.28, 0, 1.32), None),
    ("ひじ", "Elbow", "elbow", "腕捩", (0.38, 0.01, 1.22), "ForeArm"),
    ("手捩", "HandTwist", "wrist twist", "ひじ", (0.48, 0, 1.13), None),
    ("手首", "Wrist", "wrist", "手捩", (0.57, 0, 1.04), "Hand"),
    ("ダミー", "Dummy", "dummy", "手首", (0.6, 0, 0.99), None),
    ("人指１", "IndexFinger1", "fore1", "手首", (0.63, -0.02, 0.98), "HandIndex1"),
    ("人指２", "IndexFinger2", "fore2", "人指１", (0.65, -0.02, 0.96), "HandIndex2"),
    ("人指３", "IndexFinger3", "fore3", "人指２", (0.67, -0.02, 0.94), "HandIndex3"),
    ("人指先", "IndexFingerTip", "fore tip", "人指３", (0.68, -0.02, 0.93), None),
]
# By naming: the column of the rows above that has the name, and the format of a name with a side.
NAMINGS = {
    "japanese_suffix": (0, "{name}.{letter}"),
    "japanese_prefix": (0, "{kanji}{name}"),
    "mmd_tools_english": (1, "{name}_{letter}"),
    "pmx_english": (2, "{name}_{letter}"),
}


def build_mmd_bones(naming):
    """{name: (parent, head, tail)} with parents first; the expected bone map; and each D bone's driver by name."""
    column, pattern = NAMINGS[naming]
    bones, expected_map, drivers = {}, {}, {}
    names = {None: None}
    for rows, side, kanji, sign in (
        (_TRUNK, "", "", 1),
        (_LEFT_SIDE, "Left", "左", 1),
        (_LEFT_SIDE, "Right", "右", -1),
    ):
        for row in rows:
            japanese_name, _, _, parent, position, joint = row
            name = pattern.format(name=row[column], letter=side[0], kanji=kanji) if side else row[column]
            names[japanese_name], head = name, np.multiply(position, (sign, 1.0, 1.0))
            bones[name] = (names[parent], head, head - (0, 0, 0.05))
            if joint:
                expected_map[side + joint] = name
        drivers |= {names[name + "D"]: names[name] for name in ("足", "ひざ", "足首") if side}
    return bones, expected_map, drivers
