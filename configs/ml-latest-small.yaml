# MovieLens latest-small (GroupLens; Harper and Konstan 2015; non-commercial use).
log:
  path: ../data/ml-latest-small/ratings.csv
  user: userId
  item: movieId
  time: timestamp
items:
  path: ../data/ml-latest-small/movies.csv
  id: movieId
  released: title # as in "Toy Story (1995)"
  features:
    title: {type: text}
    genres: {type: multi_hot, separator: "|"}
output: ../runs/ml-latest-small
