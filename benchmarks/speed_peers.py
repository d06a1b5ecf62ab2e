"""The peers' side of speed.py. It runs in the peers' own environment, one job a process."""

import os

import numpy as np
import pandas as pd
import scipy.sparse
from timing import PREDICTIONS, QUERIES, mean_time, seconds, serve_job, warm

THREADS = len(os.sched_getaffinity(0))
SAMPLE = 8_000


def matrix(path):
    frame = pd.read_parquet(path)
    return scipy.sparse.csr_matrix((frame["rating"], (frame["user"] - 1, frame["item"] - 1)))


def similaripy(path):
    from similaripy import cosine

    ratings = matrix(path)
    items, n_users = ratings.T.tocsr(), ratings.shape[0]
    users = np.random.default_rng(0).permutation(n_users).astype(np.int32)[:SAMPLE]
    options = {"verbose": False, "num_threads": THREADS}
    setup = warm(lambda: cosine(ratings, k=56, target_rows=users[:1], **options))
    sample = seconds(lambda: cosine(ratings, k=56, target_rows=users, **options))
    return {
        "neighbors": setup + (sample - setup) * n_users / len(users),
        "item fit": seconds(lambda: cosine(items, k=100, **options)),
    }


def implicit(path):
    from implicit.nearest_neighbours import CosineRecommender

    ratings = matrix(path).astype(np.float64)
    model = CosineRecommender(K=100, num_threads=THREADS)
    model.fit(ratings, show_progress=False)
    model.recommend(np.arange(100), ratings[:100], N=10)
    return {"lists": seconds(lambda: model.recommend(np.arange(ratings.shape[0]), ratings, N=10))}


def lenskit(path):
    from lenskit import recommend, topn_pipeline
    from lenskit.data import from_interactions_df
    from lenskit.knn import ItemKNNScorer, UserKNNScorer

    def build(frame):
        return from_interactions_df(frame.rename(columns={"user": "user_id", "item": "item_id"}))

    build(pd.read_parquet(path).head(10_000))
    built = []
    times = {"build": seconds(lambda: built.append(build(pd.read_parquet(path))))}
    pipeline = topn_pipeline(UserKNNScorer(max_nbrs=40), n=10)
    pipeline.train(built[0])
    users = np.random.default_rng(0).choice(built[0].users.ids(), QUERIES)[:40].tolist()
    times["query"] = mean_time(lambda user: recommend(pipeline, user, 10), users)
    pipeline = topn_pipeline(ItemKNNScorer(max_nbrs=20, save_nbrs=100), n=10)
    return times | {"fit": times["build"] + seconds(lambda: pipeline.train(built[0]))}


def surprise(path):
    from surprise import SVD, Dataset, KNNWithMeans, Reader

    frame = pd.read_parquet(path)
    train = Dataset.load_from_df(frame[["user", "item", "rating"]], Reader()).build_full_trainset()
    knn = KNNWithMeans(k=40, sim_options={"name": "pearson"}, verbose=False)
    fit = seconds(lambda: knn.fit(train))
    pairs = frame[["user", "item"]].sample(SAMPLE, random_state=0).to_numpy().tolist()
    predict = mean_time(lambda pair: knn.predict(*pair), pairs) * PREDICTIONS
    return {"knn": fit + predict, "mf": seconds(lambda: SVD(random_state=0).fit(train))}


if __name__ == "__main__":
    serve_job(globals())
