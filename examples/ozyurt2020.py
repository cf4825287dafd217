"""Özyurt et al. 2020: wavelet entropies of VGG-16's features, tuned by a genetic search.

VGG-16 is a download of 530 MB, and slow on a CPU. --light 1 takes ResNet-18 instead.
"""

from _common import arguments, eighty_twenty, save, save_confusion_matrix

from skcloud import plotting, recipes
from skcloud.datasets import load_image_folder

options = arguments(__doc__, "folder", population=60, generations=5, light=0)
X, y, X_test, y_test = eighty_twenty(*load_image_folder(options.folder, return_X_y=True))

for classifier, learned, claim in (
    ("svm", False, "98.8%"),
    ("knn", False, "92.8%"),
    ("svm", True, ""),
):
    model = recipes.ozyurt2020(classifier, learned, random_state=0)
    model.set_params(features__verbose=1, search__verbose=1)
    search = model["search"]
    search.population_size = min(options.population, search.population_size)
    search.n_generations = min(options.generations, search.n_generations)
    if options.light:
        model.set_params(features__model="resnet18", features__layers="all")
    predicted = model.fit(X, y).predict(X_test)  # the features are computed once, and then cached
    name = classifier + "_learned" * learned
    print(
        f"{name}: {(predicted == y_test).mean():.1%}",
        claim and f"(the paper, on UC Merced: {claim})",
    )
    print(search.best_params_)
    save(plotting.plot_search_history(model), f"search_{name}")
    save_confusion_matrix(y_test, predicted, f"confusion_matrix_{name}")
