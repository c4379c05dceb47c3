"""The models that both this package and its peers are timed with."""

from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

MODELS = {
    "5-NN": KNeighborsClassifier(5),
    "logistic regression": LogisticRegression(),
    "naive Bayes": GaussianNB(),
    "ridge classifier": RidgeClassifier(),
    "ridge": Ridge(),
    "tree": DecisionTreeClassifier(random_state=0),
    "SVM": SVC(),
}
