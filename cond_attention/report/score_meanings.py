"""What each score means, for the report."""

MEANINGS = {
    "examples": "The images that were scored.",
    "sequence_accuracy": "The images in which every character is right, case and spaces included.",
    "digit_accuracy": "The labels' characters that were read right, each at its own position.",
    "alnum_accuracy": "The images that are right if case, spaces and punctuation are ignored.",
    "character_error_rate": (
        "The characters that must be added, removed or replaced, as a share of the labels' "
        "characters. Lower is better."
    ),
    "coverage_at_98": "The images that the threshold below keeps.",
    "threshold_at_98": (
        "The lowest confidence at which 98% of the kept answers are right, for --min-confidence."
    ),
    "first_pass_accuracy": "The images that the first pass reads right from the whole photo.",
    "box_iou": "The overlap of the found box and the true one, over their union; 1 is perfect.",
    "centre_box_iou": "The same for a box in the middle of each image, as a baseline.",
    "digit_hit_rate": "The characters whose attention point lies in their true box.",
    "centre_digit_hit_rate": "The same for a point in the middle of each image, as a baseline.",
    **{
        f"Bleu_{n}": f"How many of the captions' {runs} occur in a reference, from 0 to 100."
        for n, runs in enumerate(["words", *(f"runs of up to {n} words" for n in (2, 3, 4))], 1)
    },
    "METEOR": "How well the words match a reference's, counting stems and synonyms, from 0 to 100.",
    "ROUGE_L": "How much of a reference a caption has in the same order, from 0 to 100.",
    "CIDEr": (
        "Agreement with all the references, in which rare and so informative phrases count most. "
        "It is the usual headline score, and can pass 100."
    ),
}
