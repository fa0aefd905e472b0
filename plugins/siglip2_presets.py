"""The prompts of the presets, and the background prompts that stand for no label."""

_ALTERNATIVES = {
    "broadcast": {
        "wide": (
            "an extreme wide shot of a landscape",
            "an aerial view",
            "a wide shot of a sports field with tiny players",
            "a wide shot of a crowd in a large hall",
            "a wide shot of a street with buildings",
            "a long shot of a tiny figure in the distance",
            "a landscape",
            "a panoramic view of a stadium",
            "scenery",
            "an establishing shot",
        ),
        "medium": (
            "a medium shot of a person from the waist up",
            "a medium shot of two people",
            "a full-length shot of a person standing",
            "a medium shot of a group of people",
            "a medium shot of a person sitting",
            "a medium shot of athletes playing",
            "a person standing",
            "a person sitting",
            "two people talking",
            "a person speaking on television",
        ),
        "close-up": (
            "a close-up of a face",
            "a close-up of a man's face",
            "a close-up of a woman's face",
            "a close-up headshot, head and shoulders",
            "a close-up shot of an actor's face in a film",
            "a close-up shot of a person",
            "a close-up shot of a person talking",
            "a close-up shot of a face in profile",
            "a close-up shot of two people",
        ),
        "graphics": (
            "a title card with text",
            "a logo on a plain background",
            "a slide full of text",
            "a computer graphic with a chart or a menu",
            "text on a screen",
            "a logo",
            "film credits",
        ),
    },
    "camera": {
        "person": (
            "a photo of a person",
            "a pedestrian walking",
            "people walking",
            "a person seen from behind",
            "a person's arm",
            "a man",
            "a woman",
            "the back of a head",
            # With their usual surroundings, which would otherwise favour a background prompt.
            "a person crossing a road",
            "a person standing in a room",
            "a person in a parking lot",
        ),
        "vehicle": (
            "a photo of a vehicle",
            "a car",
            "a truck",
            "a van",
            "a bus",
            "a motorcycle",
            "a bicycle",
            "a boat",
            "a car on a road",
            "a car in a parking lot",
            "a truck on a road",
        ),
        "animal": ("a photo of an animal", "a dog", "a cat", "a bird", "a deer", "a fox", "a horse"),
    },
}
# Any prompt may list alternatives, separated by "|".
PRESETS = {
    preset: {label: " | ".join(texts) for label, texts in labels.items()}
    for preset, labels in _ALTERNATIVES.items()
}
BACKGROUND_PROMPTS = {
    "shot": (
        "a completely black image",
        "a blurry abstract image",
        "a close-up of an object",
        "a close-up of hands",
        "a close-up of food",
    ),
    "object": (
        "an empty room",
        "an empty road",
        "an overexposed photo of an empty street",
        "an empty pavement",
        "an empty parking lot",
        "a blank wall",
        "a floor",
        "furniture",
        "a building",
        "trees and leaves",
        "grass",
        "water",
        "the sky",
        "shadows on the ground",
        "a blurry texture",
        "a lamp",
        "a tarpaulin",
        "street furniture",
    ),
}
# For a user's own shot prompts. The preset `broadcast` covers these subjects, and so replaces them.
GENERIC_SHOT_PROMPTS = (
    "a photo",
    "a film still",
    "a person",
    "people",
    "a landscape",
    "a room",
    "a street",
    "text on a screen",
)
