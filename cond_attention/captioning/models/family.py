"""Registers the built-in captioners under the names that `model.name` takes."""

from cond_attention.captioning.models.att_fcn import AttFCN
from cond_attention.captioning.models.attribute import AttributeCaptioner
from cond_attention.captioning.models.conditional import ConditionalCaptioner
from cond_attention.captioning.models.deep_vs import DeepVS
from cond_attention.captioning.models.emb_glstm import EmbGLSTM
from cond_attention.captioning.models.hard_attention import HardAttention
from cond_attention.captioning.models.hybrid import HybridCaptioner
from cond_attention.captioning.models.m_rnn import MultimodalRNN
from cond_attention.captioning.models.nic import NIC
from cond_attention.captioning.models.sca_cnn import SCACNN
from cond_attention.captioning.models.soft_attention import SoftAttention
from cond_attention.captioning.models.text_conditional import TextConditionalCaptioner
from cond_attention.captioning.models.transformer import TransformerCaptioner
from cond_attention.settings.models import Family

CAPTIONERS = Family(
    "captioning", task_fields=("num_classes", "dtype", "axis_name"), filled_if_unset=("max_length",)
)
_MODELS: dict[str, type] = {
    "conditional_captioner": ConditionalCaptioner,
    "guided_captioner": TextConditionalCaptioner,
    "hybrid_captioner": HybridCaptioner,
    "attribute_captioner": AttributeCaptioner,
    "nic": NIC,
    "deep_vs": DeepVS,
    "m_rnn": MultimodalRNN,
    "soft_attention": SoftAttention,
    "hard_attention": HardAttention,
    "sca_cnn": SCACNN,
    "att_fcn": AttFCN,
    "emb_glstm": EmbGLSTM,
    "transformer_captioner": TransformerCaptioner,
}
CAPTIONERS.register(_MODELS)
