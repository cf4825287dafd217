"""Accuracy of frozen features and of fine-tuning."""

from common import main, options, probe, score
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from skcloud import KerasCNNClassifier, PretrainedCNNFeatures

SETS = ("swimcat", "ucmerced", "intel", "batik")


def features(model):
    return PretrainedCNNFeatures(model, cache=options.cache)


def frozen():
    for model in ("efficientnet_b0", "dinov2_small"):
        for name in SETS:
            score(model, probe(features(model)), name, seeds=1)
        for name, by in (("swimcat", "photograph"), ("swimcat", "day"), ("batik", "copies")):
            score(model, probe(features(model)), name, by, seeds=1)


def other_models():
    for model in ("resnet18", "mobilenet_v3"):
        score(model, probe(features(model)), "ucmerced", seeds=1)


def joined():
    both = make_union(features("efficientnet_b0"), features("dinov2_small"))
    tuned = LogisticRegressionCV(
        Cs=[0.003, 0.1], cv=3, l1_ratios=(0,), scoring="neg_log_loss", use_legacy_attributes=False
    )
    for name in SETS:
        score("joined", make_pipeline(both, StandardScaler(), tuned), name, seeds=1)


def fine_tuned():
    for stages in (0, 1):
        model = KerasCNNClassifier("efficientnet_b0", trainable_stages=stages)
        score(f"{stages} stages, first fold", model, "batik", "copies", seeds=1, folds=slice(1))


if __name__ == "__main__":
    main(frozen, other_models, joined, fine_tuned)
