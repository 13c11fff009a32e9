"""Prints one of the preloaded programs' inputs, which is the same each time."""

import json
import random
import string
import sys

dice = random.Random(1)
WORDS = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(3, 12))) for _ in range(8192)]


def words(count):
    """Words near the start of the list are the most frequent."""
    return [WORDS[int(len(WORDS) ** dice.random()) - 1] for _ in range(count)]


def orders():
    def order(number):
        items = [{"article": word, "price": dice.randrange(500)} for word in words(dice.randint(1, 5))]
        note = " ".join(words(dice.randint(1, 20)))
        return {"id": number, "customer": dice.choice(WORDS[:500]), "note": note, "items": items}

    json.dump([order(number) for number in range(4000)], sys.stdout)


def log():
    for _ in range(10_000):
        path, query = "/".join(words(dice.randint(1, 4))), "&".join(words(dice.randint(1, 6)))
        print(f"192.0.2.{dice.randrange(256)} GET /{path}?{query} {dice.randrange(100_000)}")


def history():
    """A stream for `git fast-import`, in which each commit rewrites some lines of three files."""

    def line():
        return " ".join(words(dice.randint(1, 9))) + "\n"

    files = [[line() for _ in range(int(2 ** dice.uniform(4, 10)))] for _ in range(200)]
    for commit in range(1500):
        print(f"commit refs/heads/main\ncommitter A <a@example.org> {1_600_000_000 + commit} +0000\ndata 0")
        for number in dice.sample(range(len(files)), 3) if commit else range(len(files)):
            lines = files[number]
            for _ in range(4):
                lines[dice.randrange(len(lines))] = line()
            text = "".join(lines)
            print(f"M 644 inline part{number % 12}/file{number}.txt\ndata {len(text)}\n{text}")


def redis():
    """Requests whose replies do not depend on the order of a hash table. They leave the server empty."""

    def send(*parts):
        print(f"*{len(parts)}", *(f"${len(str(part))}\r\n{part}" for part in parts), sep="\r\n", end="\r\n")

    for number in range(12_000):
        user, article, tag = words(3)
        page = f"page:{dice.randrange(number + 1)}"
        send("SET", f"page:{number}", " ".join(words(int(2 ** dice.uniform(0, 8)))))
        send("HSET", f"user:{user}", article, " ".join(words(dice.randint(1, 12))))
        send("RPUSH", f"feed:{tag}", *words(3))
        send("ZADD", f"rank:{len(user)}", dice.randrange(10_000), f"{article}:{number}")
        send("SADD", f"tag:{tag}", page)
        send(*dice.choice([("GET", page), ("DEL", page), ("APPEND", page, article), ("LRANGE", f"feed:{tag}", 0, 9)]))
    send("FLUSHALL")


{"redis": redis, "orders": orders, "log": log, "history": history}[sys.argv[1]]()
