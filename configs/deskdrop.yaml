# What employees did with the articles shared on DeskDrop (CI&T; Moreira 2017). No catalogue.
log:
  path: ../data/deskdrop/events.csv.gz
  user: personId
  item: contentId
  time: timestamp
  session: sessionId
  event: eventType # A view, like, bookmark, follow or comment.
output: ../runs/deskdrop
