package celery

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// ConfigFromEnv reads the environment variables that a Celery deployment
// already has. It needs none of them to be set; add to the result, and give it
// to New. Where several names are listed, the first that is set counts.
//
//	CELERY_BROKER_WRITE_URL, CELERY_BROKER_URL, CELERY_BROKER, BROKER_URL
//	CELERY_RESULT_BACKEND
//	CELERY_TASK_SERIALIZER
//	CELERY_TASK_COMPRESSION, CELERY_MESSAGE_COMPRESSION
//	CELERY_TASK_DEFAULT_QUEUE, CELERY_DEFAULT_QUEUE
//	CELERY_TASK_DEFAULT_PRIORITY
//	CELERY_TASK_SEND_SENT_EVENT, CELERY_SEND_TASK_SENT_EVENT
//	CELERY_RESULT_EXPIRES                      seconds
//	CELERY_BROKER_TRANSPORT_OPTIONS            JSON: global_keyprefix, priority_steps, sep, master_name
//	CELERY_RESULT_BACKEND_TRANSPORT_OPTIONS    JSON: global_keyprefix, master_name
//	HEADROOM_WORKERS                           Config.Workers, such as 5.2
func ConfigFromEnv() (Config, error) {
	var c Config
	var errs []error
	read := func(parse func(string) error, names ...string) {
		for _, name := range names {
			if value := strings.TrimSpace(os.Getenv(name)); value != "" {
				if err := parse(value); err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", name, err))
				}
				return
			}
		}
	}
	read(intoText(&c.BrokerURL), "CELERY_BROKER_WRITE_URL", "CELERY_BROKER_URL", "CELERY_BROKER", "BROKER_URL")
	read(intoText(&c.ResultBackend), "CELERY_RESULT_BACKEND")
	read(intoText(&c.Serializer), "CELERY_TASK_SERIALIZER")
	read(intoText(&c.Compression), "CELERY_TASK_COMPRESSION", "CELERY_MESSAGE_COMPRESSION")
	read(intoText(&c.DefaultQueue), "CELERY_TASK_DEFAULT_QUEUE", "CELERY_DEFAULT_QUEUE")
	read(intoText((*string)(&c.Workers)), "HEADROOM_WORKERS")
	read(func(value string) error {
		priority, err := strconv.Atoi(value)
		c.Defaults.Priority = &priority
		return err
	}, "CELERY_TASK_DEFAULT_PRIORITY")
	read(func(value string) (err error) {
		c.SendEvents, err = strconv.ParseBool(value)
		return err
	}, "CELERY_TASK_SEND_SENT_EVENT", "CELERY_SEND_TASK_SENT_EVENT")
	read(func(value string) error {
		seconds, err := strconv.ParseInt(value, 10, 32)
		c.Results.Expiry = time.Duration(seconds) * time.Second
		return err
	}, "CELERY_RESULT_EXPIRES")

	var broker, results transportOptions
	read(broker.parse, "CELERY_BROKER_TRANSPORT_OPTIONS")
	read(results.parse, "CELERY_RESULT_BACKEND_TRANSPORT_OPTIONS")
	c.Broker = BrokerOptions{
		KeyPrefix: broker.KeyPrefix, PrioritySteps: broker.PrioritySteps,
		Separator: broker.Separator, MasterName: broker.MasterName,
	}
	c.Results.KeyPrefix, c.Results.MasterName = results.KeyPrefix, results.MasterName
	return c, errors.Join(errs...)
}

// intoText refuses the quotes that Docker's env files keep as part of a value.
func intoText(setting *string) func(string) error {
	return func(value string) error {
		if strings.ContainsAny(value[:1], `"'`) {
			return errors.New("the value begins with a quotation mark; remove the quotes around it")
		}
		*setting = value
		return nil
	}
}

// transportOptions are those of Celery's that change what a producer writes.
type transportOptions struct {
	KeyPrefix     string `json:"global_keyprefix"`
	PrioritySteps []int  `json:"priority_steps"`
	Separator     string `json:"sep"`
	MasterName    string `json:"master_name"`
}

func (o *transportOptions) parse(value string) error {
	if err := json.Unmarshal([]byte(value), o); err != nil {
		return fmt.Errorf("it must be a JSON object: %w", err)
	}
	return nil
}
