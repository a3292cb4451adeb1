# Clicks on the news site G1 (Globo.com; Moreira, Ferreira and da Cunha 2018).
log:
  path: ../data/globo/events.csv.gz
  user: user_id
  item: click_article_id
  time: click_timestamp
  session: session_id
items:
  path: ../data/globo/items.csv.gz
  id: article_id
  released: created_at_ts # The time of publication, from which an article's age follows.
  features:
    category_id: {type: categorical}
    words_count: {type: numeric}
output: ../runs/globo
