"""Value a sales funnel from live events: from each page, what is the chance of a purchase?

Start `tdstream serve`, then run this.
"""

import random
import time

from tdstream import Client, Producer

NEXT_PAGE = {"home": ("product", 0.6), "product": ("cart", 0.5), "cart": ("purchase", 0.7)}

client = Client()
# A real site would wait half an hour before it calls a silent visitor gone.
client.configure("funnel", goal=["purchase"], idle_timeout=1)

with Producer("funnel") as producer:
    for _ in range(5000):
        session, page = random.randbytes(8).hex(), "home"
        producer.event(session, page)  # all that a web server needs to know
        while page in NEXT_PAGE and random.random() < NEXT_PAGE[page][1]:
            page = NEXT_PAGE[page][0]
            producer.event(session, page)

while client.stream("funnel")["open_episodes"]:  # visitors who left count once they have timed out
    time.sleep(0.2)

for page in [*NEXT_PAGE, "purchase"]:
    print(f"{page:<10}{client.value('funnel', page):.2f}")
