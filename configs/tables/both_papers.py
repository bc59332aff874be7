"""Both papers' captioners against their baselines, on SigLIP 2. Neither paper has this table.

    cond-attention tables both_papers --data=COCO --seeds=3 \\
        --config.encoder.name=siglip2 --config.encoder.output=both
"""

TABLE = {
    "title": "Both papers' captioners on one encoder",
    "metrics": ("Bleu_4", "METEOR", "CIDEr"),
    "headline": "CIDEr",
    "comparisons": [("coco_cond", "coco_soft"), ("coco_text_sentence", "coco_img_glstm")],
    "rows": [
        ("soft attention", "coco_soft", (24.3, 23.9, None)),
        ("conditional attention", "coco_cond", (30.3, 23.9, 89.5)),
        ("img-gLSTM", "coco_img_glstm", (21.4, 20.4, 67.7)),
        ("sentence", "coco_text_sentence", (30.6, 25.0, 98.1)),
        ("hybrid", "coco_hybrid"),
    ],
}
