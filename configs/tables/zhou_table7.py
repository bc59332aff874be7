"""Zhou et al. 2017, Table 7: files for COCO's evaluation server."""

TABLE = {
    "title": "Zhou et al. 2017, Table 7: files for COCO's evaluation server",
    "product": "submission",
    "note": "The files are in zhou_table7. Nothing is sent anywhere.",
    "rows": [
        ("SC-Tanh", "coco_text_resnet200"),
        ("NeuralTalk2", "coco_neuraltalk2"),
    ],
}
