"""The models as a Flax library: plain modules to `init`, `apply` and transform as any other.

A reader maps images to a `ReaderOutput`. A captioner is a `Decoder`, which maps an encoder's
features and a caption's words to the words' logits. docs/library.md has examples.
"""

from cond_attention.captioning.models.att_fcn import AttFCN
from cond_attention.captioning.models.attribute import AttributeCaptioner
from cond_attention.captioning.models.conditional import ConditionalCaptioner
from cond_attention.captioning.models.decoder import Decoder
from cond_attention.captioning.models.deep_vs import DeepVS
from cond_attention.captioning.models.emb_glstm import EmbGLSTM
from cond_attention.captioning.models.hard_attention import HardAttention
from cond_attention.captioning.models.hybrid import HybridCaptioner
from cond_attention.captioning.models.image_captioner import ImageCaptioner, beam_search
from cond_attention.captioning.models.m_rnn import MultimodalRNN
from cond_attention.captioning.models.nic import NIC
from cond_attention.captioning.models.sca_cnn import SCACNN
from cond_attention.captioning.models.soft_attention import SoftAttention
from cond_attention.captioning.models.text_conditional import TextConditionalCaptioner
from cond_attention.captioning.models.transformer import TransformerCaptioner
from cond_attention.layers.attention import ConditionalAttention
from cond_attention.reading.models.base import ReaderOutput
from cond_attention.reading.models.conditional import ConditionalReader
from cond_attention.reading.models.ctc import CTCReader
from cond_attention.reading.models.dram import DRAM
from cond_attention.reading.models.goodfellow import Goodfellow
from cond_attention.reading.models.soft import SoftReader
from cond_attention.reading.models.st_cnn import SpatialTransformerCNN

__all__ = [  # noqa: RUF022
    # The papers' models, and their attention layer.
    "ConditionalReader",
    "ConditionalCaptioner",
    "TextConditionalCaptioner",
    "HybridCaptioner",
    "AttributeCaptioner",
    "ConditionalAttention",
    # The baseline readers.
    "CTCReader",
    "DRAM",
    "Goodfellow",
    "SoftReader",
    "SpatialTransformerCNN",
    # The baseline captioners.
    "AttFCN",
    "DeepVS",
    "EmbGLSTM",
    "HardAttention",
    "MultimodalRNN",
    "NIC",
    "SCACNN",
    "SoftAttention",
    "TransformerCaptioner",
    # What they are built on and used with.
    "Decoder",
    "ImageCaptioner",
    "ReaderOutput",
    "beam_search",
]
