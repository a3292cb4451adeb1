# MovieTweetings 100K (Dooms, De Pessemier and Martens 2013; MIT). Its files have no header.
log:
  path: ../data/movietweetings-100k/ratings.dat
  separator: "::"
  columns: [user, movie, rating, timestamp]
  user: user
  item: movie
  time: timestamp
items:
  path: ../data/movietweetings-100k/movies.dat
  separator: "::"
  columns: [movie, title, genres]
  id: movie
  released: title
  features:
    title: {type: text}
    genres: {type: multi_hot, separator: "|"}
output: ../runs/movietweetings-100k
